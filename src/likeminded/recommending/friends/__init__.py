"""Friend suggestions."""
