"""`gram-mlx serve`: JSON routes and a page over one `Learner`, which is all that they call."""
