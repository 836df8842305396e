"""Shows what the engine returns."""
