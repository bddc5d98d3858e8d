"""What people put right: kept beside the records, and laid over them as they are read."""
