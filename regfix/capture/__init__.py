"""Records the compiles that a build runs, as a build database."""
