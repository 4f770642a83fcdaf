"""From what a user passes to checked labels and integer features."""
