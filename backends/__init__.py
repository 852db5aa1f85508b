"""Targets (printer, capability record, runtime) and the reference interpreters."""
