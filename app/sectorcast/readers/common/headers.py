"""Locating the header of a CSV text, and matching its headings to column names."""

import csv
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sectorcast.utils.errors import ChoiceError, InputError

_SEPARATORS = ",;\t|"
_SEARCH_LINES = 50
_SEARCH_CHARS = 100_000


class CsvHeader(NamedTuple):
    """`row_number` starts at 1. `body_start` is the index in the text of the first character after the header."""

    row_number: int
    body_start: int
    separator: str
    names: list[str]


class ColumnMatcher:
    """Matches headings to `names`, ignoring case, spaces and punctuation. `headings` overrides that for some names."""

    def __init__(self, names: Collection[str], headings: Mapping[str, str]) -> None:
        self._headings = headings
        self._mapped_keys = set(map(_fold_heading, headings.values()))
        self._names_by_key = {normalize_name(name): name for name in names if name not in headings}

    def count_matches(self, header: Sequence[str]) -> int:
        known_keys = self._names_by_key.keys() & map(normalize_name, header)
        return len(known_keys) + len(self._mapped_keys.intersection(map(_fold_heading, header)))

    def find_column_indices(self, header: Sequence[str]) -> dict[str, int]:
        """Return the index in `header` of each name that it contains."""
        keys = list(map(_fold_heading, header))
        column_indices: dict[str, int] = {}
        for name, heading in self._headings.items():
            if (count := keys.count(_fold_heading(heading))) != 1:
                problem = f"{count} columns are named {heading[:80]!r}, which is mapped to {name}"
                raise ChoiceError(f"{problem}; the header is {format_header(header)}", "column", header)
            column_indices[name] = keys.index(_fold_heading(heading))
        for index, heading in enumerate(header):
            known_name = self._names_by_key.get(normalize_name(heading))
            if known_name and keys[index] not in self._mapped_keys:
                if known_name in column_indices:
                    raise InputError(f"two columns are named {heading!r}; remove or rename one")
                column_indices[known_name] = index
        if not column_indices:
            problem = f"no header with a known column name; the file begins with {format_header(header)}"
            raise ChoiceError(problem, "column", header)
        return column_indices


def find_header(text: str, matcher: ColumnMatcher) -> CsvHeader:
    """Choose the line and separator with the most known headings, which skips any title lines.

    If none is known, the line with the most values is the header. A quoted heading may span lines.
    """
    lines = [f"{line}\n" for line in text[:_SEARCH_CHARS].split("\n")[:_SEARCH_LINES]]
    candidates = [
        _parse_header(lines, index, separator)
        for index, line in enumerate(lines)
        if line.strip()
        for separator in _SEPARATORS
    ]
    if not candidates:
        raise InputError("the file is empty")
    return max(candidates, key=lambda header: (matcher.count_matches(header.names), sum(map(bool, header.names))))


def parse_column_mapping(assignments: Sequence[str]) -> dict[str, str]:
    """Return the headings by field, from texts of the form FIELD=HEADING."""
    headings = {}
    for assignment in assignments:
        field, _, heading = map(str.strip, assignment.partition("="))
        if not heading or field in headings:
            raise InputError(
                f"expected FIELD=HEADING once per field, as in eobt=STD; got {assignment[:80]!r}", "column"
            )
        headings[field] = heading
    return headings


def normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def format_header(header: Sequence[str]) -> str:
    return repr(", ".join(header)[:200])


def _parse_header(lines: Sequence[str], index: int, separator: str) -> CsvHeader:
    reader = csv.reader(lines[index:], delimiter=separator)
    names = [name.strip() for name in next(reader)]
    return CsvHeader(index + 1, sum(map(len, lines[: index + reader.line_num])), separator, names)


def _fold_heading(heading: str) -> str:
    return " ".join(heading.casefold().split())
