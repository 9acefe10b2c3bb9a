"""What is decided before the first step: defaults, checks, the choice of encoder, and memory."""
