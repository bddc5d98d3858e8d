"""The stages, as plain functions: photos, garments, appearance, record."""
