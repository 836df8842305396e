"""What host code gives a launch, found by running it on symbolic values."""
