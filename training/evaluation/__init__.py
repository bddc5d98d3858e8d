"""Scores models on labelled photos."""
