"""A model, the batches that it reads, and the folder that stores it."""
