"""A generated dataset of moving shapes, for the demo and for tests."""
