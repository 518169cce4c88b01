"""Offline tools: training, tuning, ONNX export and backtests."""
