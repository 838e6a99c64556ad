"""Diffusing column panels through K hops."""
