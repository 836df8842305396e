"""What code may read, write and do."""
