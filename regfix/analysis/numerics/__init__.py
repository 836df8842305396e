"""Where a change in rounding can matter."""
