"""The explicit models that the implicit ones are compared with."""
