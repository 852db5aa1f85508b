"""Seeing inside: the profiler, the page that explains a compilation, and checks of results."""
