"""From a user's edge and node tables to a graph store. ``importer.py`` has the steps in order."""
