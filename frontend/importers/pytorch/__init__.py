"""PyTorch: graphs of ATen ops, from `torch.compile` (`backend`) and `torch.export` (`exported`).

`graph` turns a graph into array code, with the tables in `elementwise`, `structure` and `networks`.
PyTorch's own decompositions reduce the other ops to these.
"""
