"""Saved models, which predict with NumPy alone, and their scores."""
