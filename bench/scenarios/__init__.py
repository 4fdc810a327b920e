"""The scenarios that `--rows` selects. Each is an asynchronous generator of samples."""
