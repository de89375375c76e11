"""The kernels that grow one tree."""
