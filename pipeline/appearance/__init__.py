"""A garment's colours and design complexity."""
