"""Datasets, and the training samples made of them."""
