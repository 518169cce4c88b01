"""Model bundles and their ONNX Runtime sessions."""
