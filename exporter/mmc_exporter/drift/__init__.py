"""The mathematics: arrays in, numbers out, with no I/O, clock or config."""
