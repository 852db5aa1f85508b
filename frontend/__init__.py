"""Arrays, tracing, transforms and the libraries built on them."""
