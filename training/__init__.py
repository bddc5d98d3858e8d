"""Makes and evaluates model folders. Needs the `train` extra."""
