"""Measurements. This is a regular package so that it comes before the one that xDSL installs."""
