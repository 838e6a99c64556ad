"""The K sweep: an entropy and a validation score for each depth."""
