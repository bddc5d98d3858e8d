"""Splits each format of feed into rows."""
