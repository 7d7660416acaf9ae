"""Boosted trees: grown by LightGBM, kept and scored as plain arrays."""
