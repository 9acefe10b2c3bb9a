"""The one training loop, for one worker or many. It knows nothing of Ray or MLflow."""
