"""Estimates of register pressure. They steer the search, and no proof imports them."""
