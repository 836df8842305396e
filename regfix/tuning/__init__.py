"""`regfix tune`: the search, steered by the time of each variant in the user's own program."""
