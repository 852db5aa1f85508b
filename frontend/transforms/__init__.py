"""Function transforms and control flow: each traces, hands the IR to a pass, and applies that."""
