"""Benchmark graphs: one file for each layout."""
