"""Values to a matrix, under a model's schema."""
