"""A model as a file: the native format, its upgrades, and ONNX."""
