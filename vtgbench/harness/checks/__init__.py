"""The checks of `vtgbench check`, which find a plugin's or a dataset's faults."""
