"""Drawing with Matplotlib. Only `drawing` is called from outside, and imported on first use."""
