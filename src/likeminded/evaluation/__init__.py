"""Backtests on the caller's own data: hide a part, fit the public models on the rest, and score them."""
