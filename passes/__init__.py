"""Transformations of the IR: simplification, autodiff, batching, fusion and lowering."""
