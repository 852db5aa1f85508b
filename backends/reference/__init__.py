"""Slow interpreters that say what each level of the IR means."""
