"""Readers: one for each layout, all giving a `Source`."""
