"""Names a garment that has been found."""
