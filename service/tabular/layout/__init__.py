"""Which rows of a grid are its header, its data and its totals."""
