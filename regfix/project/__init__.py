"""Which files, with which flags and targets."""
