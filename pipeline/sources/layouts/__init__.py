"""The ways in which a dataset's files are laid out. Every module here is one, and has a `LAYOUT` (see `layout.py`)."""
