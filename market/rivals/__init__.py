"""Finds each product's rivals at other shops, and what their prices imply."""
