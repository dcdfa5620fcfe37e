"""Scores predictions that were made elsewhere."""
