"""The implicit models of the papers."""
