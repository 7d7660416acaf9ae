"""The item recommender. Start at `pipeline.py`."""
