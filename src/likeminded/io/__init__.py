"""Exports to clean tables. Each format gives a `RawTable`, and all share one cleaning."""
