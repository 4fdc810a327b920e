"""The checks of `tidings doctor`."""
