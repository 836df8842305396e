"""What a name, type, value or call means."""
