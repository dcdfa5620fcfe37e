"""PyTorch layers and loaders that several plugins share."""
