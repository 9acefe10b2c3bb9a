"""From files to Arrow columns that know the line of each row. ``table.py`` is the way in."""
