"""What is known of each node: its id, its split and the scaling of its features."""
