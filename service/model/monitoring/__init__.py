"""What a model remembers of its training rows, to judge later rows by."""
