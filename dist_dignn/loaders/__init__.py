"""What each step sees: the whole graph, sampled neighbors, or some graphs of a set."""
