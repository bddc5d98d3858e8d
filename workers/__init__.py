"""The two stages that turn a product into its record."""
