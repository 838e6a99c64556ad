"""Answering requests over HTTP. It needs no torch, Ray or Numba."""
