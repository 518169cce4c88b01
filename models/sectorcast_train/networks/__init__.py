"""PyTorch modules. Their submodule, parameter and buffer names are keys in stored weights, so must not be renamed."""
