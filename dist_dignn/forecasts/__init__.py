"""What was known of an entity at a time: aggregates of its past, and a graph of its latest rows."""
