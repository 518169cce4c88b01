"""Reference data that is stored and replaced as whole documents."""

import hashlib
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from sectorcast.storage.database import build_upsert
from sectorcast.storage.state_version import begin_versioned_write
from sectorcast.storage.tables import documents
from sectorcast.utils.errors import NotFoundError

# Keyed by kind and name.
DocumentVersions = Mapping[tuple[str, str], str]


class DocumentInfo(NamedTuple):
    name: str
    version: str
    summary: dict[str, Any]


class DocumentRepository[Value]:
    """The documents of one kind. Each version is parsed once per process, and kept until it is replaced."""

    def __init__(self, engine: sa.Engine, kind: str, parse: Callable[[bytes], Value]) -> None:
        self.kind = kind
        self._engine = engine
        self._parse = parse
        # By name: the version that was parsed last, and its value.
        self._parsed: dict[str, tuple[str, Value]] = {}
        self._parse_lock = threading.Lock()

    def put(self, name: str, content: bytes, summary: dict[str, Any], parsed: Value | None = None) -> DocumentInfo:
        """Store or replace a document. Pass `parsed` if `content` is already parsed, so that it is not parsed again."""
        info = DocumentInfo(name, _compute_version(content), summary)
        self._write_document(info, content)
        if parsed is not None:
            self._parsed[name] = info.version, parsed
        return info

    def update(self, name: str, transform: Callable[[Value | None], tuple[bytes, dict[str, Any]]]) -> DocumentInfo:
        """Store the content and summary that `transform` returns for the current value, which is None if absent.

        If another writer changes the document meanwhile, `transform` is called again with the new value.
        """
        while True:
            version = next((info.version for info in self.list_documents() if info.name == name), None)
            content, summary = transform(None if version is None else self.get_parsed(name, version))
            info = DocumentInfo(name, _compute_version(content), summary)
            if self._write_document(info, content, condition=documents.c.version == version):
                return info

    def list_documents(self) -> list[DocumentInfo]:
        query = sa.select(documents.c.name, documents.c.version, documents.c.summary)
        query = query.where(documents.c.kind == self.kind).order_by(documents.c.name)
        with self._engine.connect() as connection:
            return [DocumentInfo(*row) for row in connection.execute(query)]

    def get_content(self, name: str) -> bytes:
        with self._engine.connect() as connection:
            content = connection.scalar(sa.select(documents.c.content).where(self._build_name_filter(name)))
        if content is None:
            raise self._build_not_found_error(name)
        return bytes(content)

    def get_parsed(self, name: str, version: str) -> Value:
        """Return the value of `version` if it is cached, and otherwise of the version that is stored now."""
        cached = self._parsed.get(name)
        if cached and cached[0] == version:
            return cached[1]
        # Hold the lock while parsing, so that concurrent requests do not parse the same document twice.
        with self._parse_lock:
            cached = self._parsed.get(name)
            if cached is None or cached[0] != version:
                content = self.get_content(name)
                cached = _compute_version(content), self._parse(content)
                self._parsed[name] = cached
            return cached[1]

    def delete(self, name: str) -> None:
        with begin_versioned_write(self._engine) as connection:
            if not connection.execute(sa.delete(documents).where(self._build_name_filter(name))).rowcount:
                raise self._build_not_found_error(name)
        self._parsed.pop(name, None)

    def _write_document(
        self, info: DocumentInfo, content: bytes, condition: sa.ColumnElement[bool] | None = None
    ) -> bool:
        """Return False, without writing, if the document exists and does not satisfy `condition`."""
        row = {"version": info.version, "summary": info.summary, "content": content}
        with begin_versioned_write(self._engine) as connection:
            statement = build_upsert(connection, documents).values(kind=self.kind, name=info.name, **row)
            statement = statement.on_conflict_do_update(index_elements=["kind", "name"], set_=row, where=condition)
            return connection.execute(statement.returning(documents.c.name)).first() is not None

    def _build_name_filter(self, name: str) -> sa.ColumnElement[bool]:
        return (documents.c.kind == self.kind) & (documents.c.name == name)

    def _build_not_found_error(self, name: str) -> NotFoundError:
        return NotFoundError(f"no {self.kind} document named {name!r} is stored")


class DocumentSnapshot[Value](Mapping[str, Value]):
    """The documents that existed when `versions` was read, by name. Each is parsed on its first lookup."""

    def __init__(self, repository: DocumentRepository[Value], versions: DocumentVersions) -> None:
        self._repository = repository
        self._versions = {name: version for (kind, name), version in versions.items() if kind == repository.kind}

    def __getitem__(self, name: str) -> Value:
        return self._repository.get_parsed(name, self._versions[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._versions)

    def __len__(self) -> int:
        return len(self._versions)


def get_document_versions(engine: sa.Engine) -> DocumentVersions:
    with engine.connect() as connection:
        rows = connection.execute(sa.select(documents.c.kind, documents.c.name, documents.c.version))
        return {(kind, name): version for kind, name, version in rows}


def _compute_version(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
