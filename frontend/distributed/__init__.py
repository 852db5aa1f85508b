"""Communication between processes: `job` moves NumPy arrays, and `exchanges` is array code."""
