"""Price books, and categories from text."""
