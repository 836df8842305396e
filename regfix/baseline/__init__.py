"""A stored baseline of every kernel's resources, and the gate that holds new code to it."""
