"""Backtest reports as HTML, as JSON and in the terminal."""
