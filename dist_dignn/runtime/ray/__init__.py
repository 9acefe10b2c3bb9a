"""Workers on Ray Train, and trials on Ray Tune. Only this package imports Ray."""
