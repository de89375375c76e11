"""Each file format to cells, and tables back to files."""
