"""Our models, split, trained and scored as the programs of their authors do it. `benchmarks.causes` runs them."""
