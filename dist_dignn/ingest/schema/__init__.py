"""``import --schema``: several tables, joined by their keys."""
