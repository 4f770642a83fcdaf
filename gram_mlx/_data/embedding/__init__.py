"""Examples to vectors: which encoder makes them, and the cache that keeps them."""
