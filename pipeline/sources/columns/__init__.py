"""What the columns of a table mean: ids, features, labels, splits and edges."""
