"""The stored traffic, hotspot states and archived forecasts."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    clock = op.create_table(
        "receipt_clock",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("received_ms", sa.BigInteger, nullable=False),
    )
    op.bulk_insert(clock, [{"id": 1, "received_ms": 0}])
    op.create_table(
        "pages",
        sa.Column("day", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("kind", sa.String(32), primary_key=True),
        sa.Column("created_ms", sa.BigInteger, nullable=False),
        sa.Column("last_batch", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "batches",
        sa.Column("day", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("kind", sa.String(32), primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "flight_days",
        sa.Column("id", sa.LargeBinary, primary_key=True),
        sa.Column("day", sa.Integer, primary_key=True, autoincrement=False, index=True),
    )
    op.create_table(
        "regulation_versions",
        sa.Column("id", sa.LargeBinary, primary_key=True),
        sa.Column("known_s", sa.Double, primary_key=True, index=True),
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        sa.Column("end_s", sa.Double, nullable=False, index=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "hotspot_states",
        sa.Column("series", sa.String(64), primary_key=True),
        sa.Column("as_of_s", sa.Double, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "kept_forecasts",
        sa.Column("airspace", sa.String(200), primary_key=True),
        sa.Column("as_of_s", sa.Double, primary_key=True),
        sa.Column("series", sa.String(64), primary_key=True),
        sa.Column("airspace_version", sa.String(64), nullable=False),
        sa.Column("model", sa.String(200), nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
