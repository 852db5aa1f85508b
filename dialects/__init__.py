"""The `tensor`, `alu` and `kernel` dialects, and the builder that makes their ops."""

# `Value`'s operators build `alu` ops, and `alu` builds through `Value`; this order resolves it.
from stepwell.dialects import alu as alu
