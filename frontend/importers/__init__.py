"""Programs of other frameworks, as tables from their ops to array code."""
