"""What the stored records say together: products, their history, and what changed."""
