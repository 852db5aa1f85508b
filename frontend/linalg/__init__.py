"""Dense linear algebra, as array code.

`triangular`, `elimination`, `householder`, `tridiagonal` and `spectral` hold the algorithms, for
one matrix. `primitives` batches them and gives them derivatives, and is `lax.linalg`. The other
modules build `numpy.linalg` on that.
"""
