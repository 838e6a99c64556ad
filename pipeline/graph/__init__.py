"""The cleaned graph, and the sparse operator that diffusion applies."""
