"""The fleet's state in Redis."""
