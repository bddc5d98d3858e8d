"""A module for each page, with the tables that it shows."""
