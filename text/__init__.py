"""Categories and brands from words."""
