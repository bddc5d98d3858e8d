"""Fits price books to offers."""
