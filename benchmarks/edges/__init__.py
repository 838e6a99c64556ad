"""The parts of hybrid.py: what a node's edges are worth, to us and to the peers."""
