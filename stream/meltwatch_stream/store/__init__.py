"""The data folder: all the state of one cell."""
