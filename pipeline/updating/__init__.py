"""Making a store that follows an earlier one: the same scaling, K, splits and sets, on the graph as it now is."""
