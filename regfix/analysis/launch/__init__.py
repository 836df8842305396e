"""What holds for every launch of a kernel."""
