"""Reads feeds: their formats, columns and values."""
