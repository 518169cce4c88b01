"""Making users' text safe to print in a terminal."""

import re

# Control characters, line separators and bidirectional overrides. The pattern is valid for `re` and for Polars.
CONTROL_PATTERN = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"


def escape_control_characters(text: str) -> str:
    """Replace each by its `\\uXXXX` escape, so JSON on one line keeps its value."""
    return re.sub(CONTROL_PATTERN, lambda match: f"\\u{ord(match[0]):04x}", text)
