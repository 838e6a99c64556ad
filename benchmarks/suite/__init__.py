"""The suite on which the graph-free defaults are chosen and judged: real graphs, with few, some and many labels."""
