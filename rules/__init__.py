"""The built-in rules: one module each, or one package where a rule has helpers."""
