"""The first paper's analyses and experiments, on any data set."""
