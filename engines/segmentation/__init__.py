"""Finds the garments, skin and hair in a picture."""
