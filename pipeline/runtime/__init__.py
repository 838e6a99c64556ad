"""Running tasks: on threads or Ray, within a machine's limits, with progress, and resumably."""
