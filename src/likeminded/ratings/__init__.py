"""Individual and shared interests: a factor model of ratings, with influence and controversy."""
