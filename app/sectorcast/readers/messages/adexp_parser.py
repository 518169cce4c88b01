"""Parses ADEXP, EUROCONTROL's keyword format: `-KEYWORD value` fields, and lists between `-BEGIN` and `-END`."""

import re
from dataclasses import dataclass

from sectorcast.utils.errors import InputError

_KEYWORD = re.compile(r"- ?([A-Z0-9]+)")


@dataclass(frozen=True)
class AdexpMessage:
    """`fields` maps each keyword outside a list to its values, in message order."""

    title: str
    fields: dict[str, list[str]]

    def get_values(self, keyword: str) -> list[str]:
        return self.fields.get(keyword, [])

    def get_value(self, keyword: str) -> str | None:
        """Return the value of a single-valued field, or None if the field is absent or empty."""
        values = set(self.get_values(keyword)) - {""}
        if len(values) > 1:
            first, second = sorted(values)[:2]
            raise InputError(f"repeated with different values ({first[:30]!r} and {second[:30]!r})", keyword)
        return values.pop() if values else None


def parse_adexp(text: str) -> AdexpMessage:
    """Parse one message and convert it to upper case. The content of lists is skipped."""
    prefix, *tokens = _KEYWORD.split(" ".join(text.upper().split()))
    if prefix or tokens[:1] != ["TITLE"]:
        raise InputError(f"an ADEXP message must start with -TITLE; received {text[:30]!r}")
    fields: dict[str, list[str]] = {}
    open_lists: list[str] = []
    for keyword, value in zip(tokens[2::2], map(str.strip, tokens[3::2]), strict=True):
        if keyword == "BEGIN":
            open_lists.append(value)
        elif keyword == "END":
            if not open_lists or open_lists.pop() != value:
                raise InputError(f"-END {value[:20]} has no -BEGIN")
        elif not open_lists:
            fields.setdefault(keyword, []).append(value)
    if open_lists:
        raise InputError(f"-BEGIN {open_lists[-1][:20]} has no -END")
    return AdexpMessage(tokens[1].strip(), fields)
