"""Why a score is what it is: parts that add up to it, each with a few plain words."""
