"""The built-in rules, one a module. Modules whose names start with `_` are shared parts."""
