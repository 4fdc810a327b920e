"""`/demo/`: an interactive demo page, served only by `tidings up --demo`."""
