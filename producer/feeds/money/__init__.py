"""Reads what an offer costs."""
