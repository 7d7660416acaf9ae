"""Questions about items: which are alike, whom to tell about one, and their vectors."""
