"""Edit builders that rules share."""
