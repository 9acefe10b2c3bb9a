"""From columns to features, labels and splits."""
