"""Figures to HTML. Nothing is computed here."""
