"""A patch: made into a diff, stored, and written to the user's files."""
