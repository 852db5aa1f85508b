"""The processes that run one framework on one row. `protocol` says how they are spoken to."""
