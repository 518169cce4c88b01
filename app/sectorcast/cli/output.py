"""Printing a result: the whole reply as JSON, or one table as CSV. Diagnostics go to standard error."""

import logging
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import msgspec

from sectorcast.utils.terminal_text import CONTROL_PATTERN, escape_control_characters

if TYPE_CHECKING:
    import polars as pl

    from sectorcast.schemas.common import Reply

MAX_PRINTED_REJECTIONS = 20
# Columns that the API omits when they have no value.
_OPTIONAL_COLUMNS = ("p_overload", "issued_min", "p_improves", "drivers")


class _StderrHandler(logging.Handler):
    """Unlike `StreamHandler`, looks up `sys.stderr` for each record, so that it follows a redirection."""

    def emit(self, record: logging.LogRecord) -> None:
        print_to_stderr([record.getMessage()])


def enable_file_log() -> None:
    """Print what the file loaders read and skip."""
    logger = logging.getLogger("sectorcast.files")
    logger.handlers = [_StderrHandler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False


def print_to_stderr(lines: Iterable[str]) -> None:
    for line in lines:
        print(escape_control_characters(line), file=sys.stderr)


def print_warnings(reply: Reply) -> None:
    print_to_stderr(f"Warning: {warning}" for warning in reply.warnings)
    for item in reply.rejected[:MAX_PRINTED_REJECTIONS]:
        print_to_stderr([f"Left out of {item.input}: {item.id or item.index} ({item.reason})"])


def print_json(value: object) -> None:
    print(escape_control_characters(msgspec.json.encode(value).decode()))


def print_result(reply: Reply, table: pl.DataFrame, as_json: bool) -> None:
    print_warnings(reply)
    if as_json:
        print_json(reply)
        return
    if table.is_empty():
        print_to_stderr([f"Nothing to show as of {reply.as_of:%Y-%m-%d %H:%M} UTC"])
    sys.stdout.write(_format_csv(table))


def _format_csv(table: pl.DataFrame) -> str:
    import polars as pl

    table = table.drop(name for name in _OPTIONAL_COLUMNS if name in table and table[name].null_count() == len(table))
    if "drivers" in table:
        drivers = ["; ".join(map("{name} {effect_min:+}".format_map, row)) for row in table["drivers"].to_list()]
        table = table.with_columns(drivers=pl.Series(drivers))
    table = table.with_columns(pl.col(pl.List(pl.String)).list.join(" "))
    for column in table.select(pl.col(pl.String)):
        if unsafe_values := column.filter(column.str.contains(CONTROL_PATTERN)).unique().to_list():
            table = table.with_columns(
                column.replace(unsafe_values, list(map(escape_control_characters, unsafe_values)))
            )
    # Escape the strings that a spreadsheet would evaluate as formulas.
    table = table.with_columns(pl.col(pl.String).str.replace(r"^([=+\-@])", "'${1}"))
    return table.write_csv(datetime_format="%Y-%m-%dT%H:%M:%SZ")
