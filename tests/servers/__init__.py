"""The servers that `tests/services` runs."""
