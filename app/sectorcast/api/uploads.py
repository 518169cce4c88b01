"""The files of a request: the parts of a multipart form, or else the body as one file."""

from collections.abc import AsyncGenerator
from pathlib import PureWindowsPath
from typing import Annotated

from fastapi import Depends, Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from sectorcast.api.dependencies import Body
from sectorcast.readers.common.compression import MemoryFile
from sectorcast.services.inputs.decoding import MalformedError

MAX_FILES = 50
_MULTIPART_MEDIA_TYPE = "multipart/form-data"
_DEFAULT_FILE_NAME = "file"
_MAX_FILE_NAME_LENGTH = 200


async def _get_uploads(request: Request, body: Body) -> list[MemoryFile]:
    if not request.headers.get("content-type", "").lower().startswith(_MULTIPART_MEDIA_TYPE):
        return [MemoryFile(_DEFAULT_FILE_NAME, body)]

    async def stream_body() -> AsyncGenerator[bytes]:
        yield body

    try:
        form = await MultiPartParser(request.headers, stream_body(), max_files=MAX_FILES).parse()
    except (MultiPartException, ValueError) as error:
        raise MalformedError(f"invalid multipart form: {getattr(error, 'message', error)!s:.200}", "file") from None
    try:
        files = [await _read_part(name, part) for name, part in form.multi_items()]
    finally:
        await form.close()
    if not files:
        raise MalformedError("the multipart form has no file", "file")
    return files


async def _read_part(name: str, part: UploadFile | str) -> MemoryFile:
    if isinstance(part, str):
        raise MalformedError(f"the part {name[:40]!r} has no file name; options belong in the query string", "file")
    # A Windows path also splits at forward slashes.
    file_name = PureWindowsPath(part.filename or _DEFAULT_FILE_NAME).name
    return MemoryFile(file_name[-_MAX_FILE_NAME_LENGTH:], await part.read())


Uploads = Annotated[list[MemoryFile], Depends(_get_uploads)]
