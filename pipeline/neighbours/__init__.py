"""What a store keeps about each node's neighbours, and the same for new nodes. It needs neither Numba nor torch."""
