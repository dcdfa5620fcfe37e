"""Reads what vtgbench 0.1 stored in format 1. No other code knows that format."""
