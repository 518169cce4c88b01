import time
from concurrent.futures import ThreadPoolExecutor

from sectorcast.settings import Settings
from sectorcast.storage.database import open_database
from sectorcast.storage.documents import DocumentRepository


def test_concurrent_readers_parse_a_version_once_and_its_writer_not_at_all(tmp_path):
    parsed = []

    def parse(content):
        parsed.append(content)
        time.sleep(0.05)
        return content.decode()

    engine = open_database(Settings(data_dir=tmp_path, database_url=None))
    writer = DocumentRepository(engine, "note", parse)
    reader = DocumentRepository(engine, "note", parse)
    for text in ("first", "second"):
        version = writer.put("a", text.encode(), {}, text).version
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(reader.get_parsed, ["a"] * 4, [version] * 4)) == [text] * 4
        assert writer.get_parsed("a", version) == text
    assert parsed == [b"first", b"second"]
