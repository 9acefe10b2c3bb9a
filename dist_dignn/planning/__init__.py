"""What is decided before the first step: the model, the settings that depend on the graph, checks and memory."""
