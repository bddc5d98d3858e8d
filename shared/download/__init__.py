"""HTTP downloads from crawled addresses."""
