"""The one training loop, and the methods that it runs."""
