import gzip
import zipfile

import pytest

from sectorcast.readers.common import compression
from sectorcast.utils.errors import TooLargeError


def test_gzip_and_zip_are_decompressed_up_to_limit(tmp_path, monkeypatch):
    content = b"x" * (2**20 + 1)
    (tmp_path / "a.gz").write_bytes(gzip.compress(content))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("readme.html", "about")
        archive.writestr("flights.csv", content)
    compressed_paths = [tmp_path / "a.gz", tmp_path / "a.zip"]
    assert [compression.read_content(path) for path in compressed_paths] == [content, content]
    monkeypatch.setattr(compression, "MAX_CONTENT_MB", 1)
    for path in compressed_paths:
        with pytest.raises(TooLargeError, match="larger than 1 MB"):
            compression.read_content(path)
