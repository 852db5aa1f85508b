"""Exporting functions and their state as an ES module, and checking the result in a browser."""
