"""A backtest on the caller's own data. It uses the model through its public face alone."""
