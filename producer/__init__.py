"""Reads feeds and hands their products to the fleet."""
