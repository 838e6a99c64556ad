"""From a source to a store's shards: the stages, their memory budget and their tasks."""
