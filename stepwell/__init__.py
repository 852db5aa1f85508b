"""Stepwell: a multi-level tensor compiler with JAX's API."""
