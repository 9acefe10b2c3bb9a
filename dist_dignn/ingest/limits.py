"""What ``import`` refuses as too large. Each is far above real use, and is reached by a wrong file or column."""

LINE = 2**24
"""Characters in a line, or in a quoted cell that spans lines."""
COLUMNS = 50_000
CATEGORIES = 1_000_000
"""Distinct values in one category or list column."""
CLASSES = 10_000
