"""The backtest of the ratings model."""
