"""Reads prediction files that other programs wrote."""
