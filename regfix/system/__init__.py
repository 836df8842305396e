"""Child processes and the cache."""
