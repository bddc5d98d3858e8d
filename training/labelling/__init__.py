"""Model-labelled masks and classes for unlabelled photos."""
