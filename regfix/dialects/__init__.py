"""One module for each programming model."""
