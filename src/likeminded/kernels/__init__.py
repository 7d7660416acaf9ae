"""Compiled loops on plain arrays. They check no bounds and hold no lock, so threads can share them."""
