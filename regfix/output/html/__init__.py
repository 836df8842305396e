"""One self-contained page for the outcome of `report` or `suggest`."""
