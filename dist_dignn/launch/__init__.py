"""Starting workers. Only this package imports Ray."""
