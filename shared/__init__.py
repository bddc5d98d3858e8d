"""Records, settings, images, downloads, storage and the ledger."""
