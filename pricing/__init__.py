"""Price books: fitting them, and quoting from them."""
