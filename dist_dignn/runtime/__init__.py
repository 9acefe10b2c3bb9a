"""Starting workers, and deciding what they run on."""
