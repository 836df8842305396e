"""The hardware: targets, occupancy and resources."""
