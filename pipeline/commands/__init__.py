"""One file for each public call. Each checks its options, calls the layers below and returns a result."""
