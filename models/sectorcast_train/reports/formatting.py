"""Formatting numbers and captions, for both the HTML page and the terminal."""

import math

from sectorcast_train.backtest.results import Interval, Report


def format_number(value: float, signed: bool = False) -> str:
    if not math.isfinite(value):
        return "n/a"
    decimals = 3 if abs(value) < 10 else 2
    if signed and abs(value) < 0.01:
        # A small difference between two models must not be rounded to zero.
        decimals = 4
    sign = "+" if signed else ""
    return f"{value:{sign}z.{decimals}f}"


def format_interval(interval: Interval, signed: bool = False) -> str:
    """Return an empty string for an undefined interval."""
    return " to ".join(format_number(bound, signed) for bound in interval) if math.isfinite(interval[0]) else ""


def format_caption(report: Report, caption: str) -> str:
    return f"{caption} (simulated traffic)" if report.simulated else caption
