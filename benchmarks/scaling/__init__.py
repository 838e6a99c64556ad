"""How `preprocess` would scale over machines: a trace of a real run, and its replay."""
