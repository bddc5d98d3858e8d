"""Makes the shipped models and the starter book. Needs the `train` extra."""
