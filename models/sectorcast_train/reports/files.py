"""The output paths of a report. This module has no slow imports, so that an invalid path is rejected at once."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sectorcast.utils.errors import InputError


class ReportFiles(NamedTuple):
    html_path: Path
    json_path: Path

    def write(self, html: str, json: bytes) -> None:
        for path, content in ((self.html_path, html.encode()), (self.json_path, json)):
            try:
                path.write_bytes(content)
            except OSError as error:
                raise _to_input_error(path, error) from None


def validate_report_path(html_path: Path, input_paths: Iterable[Path]) -> ReportFiles:
    """Check that `html_path` and the JSON file beside it are writable, and that neither is in `input_paths`."""
    if html_path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{html_path} must end in .html", "--report")
    files = ReportFiles(html_path, html_path.with_suffix(".json"))
    resolved_inputs = {path.resolve() for path in input_paths}
    for path in files:
        if path.resolve() in resolved_inputs:
            raise InputError(f"{path} is an input, and would be overwritten", "--report")
        try:
            is_new = not path.exists()
            path.open("ab").close()
            if is_new:
                path.resolve().unlink()
        except OSError as error:
            raise _to_input_error(path, error) from None
    return files


def _to_input_error(path: Path, error: OSError) -> InputError:
    return InputError(f"{path} cannot be written: {error.strerror}", "--report")
