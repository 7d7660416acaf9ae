"""What to show a user."""
