"""What predicts: features, members, the output step, intervals and explanations."""
