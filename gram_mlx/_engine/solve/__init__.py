"""From the sums to weights, and from weights to scores."""
