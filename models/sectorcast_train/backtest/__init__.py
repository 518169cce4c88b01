"""Backtests: the served forecasts on past traffic, scored beside baselines."""
