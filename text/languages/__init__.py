"""Garment words, a file for each language or close pair. ../lexicon.toml explains the keys."""
