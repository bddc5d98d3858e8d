"""Files, S3 objects, stored results and caches."""
