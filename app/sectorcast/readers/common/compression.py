"""Reading of uncompressed, gzip, bzip2, xz and zip files, with a limit on the decompressed size."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal

from sectorcast.readers.common.file_kinds import FileKind, identify_binary_kind, identify_file_kind
from sectorcast.utils.errors import ChoiceError, InputError, TooLargeError

MAX_CONTENT_MB = 2048
_BYTES_PER_MB = 2**20
BLOCK_BYTES = 16 * _BYTES_PER_MB
_SIGNATURE_BYTES = 16
_DATA_SUFFIXES = (".csv", ".tsv", ".so6", ".all_ft+", ".parquet", ".xml", ".xlsx", ".xls")
_DECOMPRESSORS: dict[FileKind | None, Callable[[IO[bytes]], Any]] = {
    FileKind.GZIP: gzip.open,
    FileKind.BZIP2: bz2.open,
    FileKind.XZ: lzma.open,
}
# Documents that are zip archives, by a member that identifies them.
_DOCUMENT_KINDS = {
    "word/document.xml": "a Word document",
    "ppt/presentation.xml": "a PowerPoint presentation",
    "xl/workbook.bin": "a binary Excel workbook (save it as .xlsx)",
    "META-INF/manifest.xml": "an OpenDocument file (save it as .xlsx)",
    "Index/Document.iwa": "an Apple Numbers or Pages document (export it as .xlsx)",
}
_WORKBOOK_MEMBER = "xl/workbook.xml"


@dataclass(frozen=True)
class MemoryFile:
    """An uploaded file or an archive member, with the part of the interface of `Path` that the readers use."""

    name: str
    content: bytes

    @property
    def suffix(self) -> str:
        """In lower case, unlike that of `Path`."""
        return PurePosixPath(self.name).suffix.lower()

    def open(self, mode: Literal["rb"]) -> io.BufferedReader:
        return io.BufferedReader(io.BytesIO(self.content))


type InputFile = Path | MemoryFile


@contextmanager
def prefix_errors_with_path(path: InputFile) -> Iterator[None]:
    """Re-raise any `InputError` with the file name before its message."""
    try:
        yield
    except ChoiceError as error:
        raise ChoiceError(f"{path.name}: {error}", error.option, error.choices) from error
    except InputError as error:
        raise type(error)(str(error), path.name) from error


def read_content(path: InputFile) -> bytes:
    """Return the whole decompressed file, up to `MAX_CONTENT_MB`."""
    return b"".join(read_blocks(path, MAX_CONTENT_MB))


def read_blocks(path: InputFile, limit_mb: int) -> Iterator[bytes]:
    """Yield the decompressed file in blocks of about `BLOCK_BYTES` that end at a line boundary.

    A zip archive must hold one data file, or be a workbook, which is yielded unchanged. Raises `TooLargeError` once
    the total exceeds `limit_mb`.
    """
    with _open_decompressed(path) as stream:
        if (archive := _open_archive(stream)) and _WORKBOOK_MEMBER not in archive.namelist():
            with archive.open(_find_data_member(archive)) as member:
                yield from _read_stream_blocks(member, limit_mb)
        else:
            if archive:
                stream.seek(0)
            yield from _read_stream_blocks(stream, limit_mb)


def read_members(path: InputFile, limit_mb: int) -> list[MemoryFile]:
    """Return all files of a zip archive under their base names, or else the decompressed file itself."""
    with _open_decompressed(path) as stream:
        if not (archive := _open_archive(stream)):
            name = path.name.removesuffix(".gz").removesuffix(".bz2").removesuffix(".xz")
            return [MemoryFile(name, b"".join(_read_stream_blocks(stream, limit_mb)))]
        # `zipfile` reads no more than the declared size of a member.
        _check_size(sum(member.file_size for member in archive.infolist()), limit_mb)
        return [MemoryFile(PurePosixPath(name).name, archive.read(name)) for name in _list_members(archive)]


def to_text(content: bytes) -> str:
    """Decode UTF-8, Windows-1252, or UTF-16 with a byte-order mark. Raises `InputError` for a binary format."""
    from bs4 import UnicodeDammit

    if kind := identify_binary_kind(content):
        raise InputError(f"the file is {kind}, which is not supported here")
    return (UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or "") if content else ""


@contextmanager
def _open_decompressed(path: InputFile) -> Iterator[io.BufferedReader]:
    try:
        with path.open("rb") as stream:
            decompress = _DECOMPRESSORS.get(_peek_kind(stream))
            yield decompress(stream) if decompress else stream
    # zipfile raises RuntimeError for an encrypted member and for an unknown compression method.
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from error


def _peek_kind(stream: io.BufferedReader) -> FileKind | None:
    return identify_file_kind(stream.peek(_SIGNATURE_BYTES))


def _open_archive(stream: io.BufferedReader) -> zipfile.ZipFile | None:
    if _peek_kind(stream) != FileKind.ZIP:
        return None
    archive = zipfile.ZipFile(stream)
    for member_name, kind in _DOCUMENT_KINDS.items():
        if member_name in archive.namelist():
            raise InputError(f"the file is {kind}, which is not supported")
    return archive


def _list_members(archive: zipfile.ZipFile) -> list[str]:
    return [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]


def _find_data_member(archive: zipfile.ZipFile) -> str:
    members = _list_members(archive)
    names = [name for name in members if name.lower().endswith(_DATA_SUFFIXES)]
    if len(names) != 1:
        raise InputError(
            f"the archive contains {len(names)} data files ({', '.join(_DATA_SUFFIXES)}), expected 1; "
            f"extract it and pass the file to read (it holds {', '.join(members)!r:.200})"
        )
    return names[0]


def _read_stream_blocks(stream: IO[bytes], limit_mb: int) -> Iterator[bytes]:
    blocks = _split_after_newlines(stream, limit_mb)
    first_block = next(blocks, b"")
    # Binary and UTF-16 content has no line boundary at a newline byte, so it is a single block.
    if b"\0" in first_block[:_BYTES_PER_MB]:
        first_block = b"".join([first_block, *blocks])
    yield first_block
    yield from blocks


def _split_after_newlines(stream: IO[bytes], limit_mb: int) -> Iterator[bytes]:
    limit_bytes = limit_mb * _BYTES_PER_MB
    size_bytes = 0
    while block := stream.read(BLOCK_BYTES):
        block += stream.readline(limit_bytes + 1)
        size_bytes += len(block)
        _check_size(size_bytes, limit_mb)
        yield block


def _check_size(size_bytes: int, limit_mb: int) -> None:
    if size_bytes > limit_mb * _BYTES_PER_MB:
        raise TooLargeError(f"larger than {limit_mb} MB after decompression; split the file")
