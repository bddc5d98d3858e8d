"""Model files, back ends, and what comes before and after each network."""
