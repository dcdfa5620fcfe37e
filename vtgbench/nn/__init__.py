"""Layers that heads share. All keep static shapes and read nothing back to the host, so CUDA graphs can hold them."""
