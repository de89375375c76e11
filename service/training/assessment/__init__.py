"""What is measured of a model: scores, importances, folds, variance and diagnostics."""
