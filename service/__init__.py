"""Random forests over HTTP."""
