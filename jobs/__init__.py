"""Entry points: each parses its options, makes one library call and reports."""
