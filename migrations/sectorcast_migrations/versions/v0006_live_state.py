"""Checkpoints of the live state, columns that spare reading old batches, and the time at which a frame was deleted."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("batches", sa.Column("received_ms", sa.BigInteger))
    op.add_column("batches", sa.Column("min_known_s", sa.Double))
    op.create_index("ix_batches_selection", "batches", ["day", "kind", "number", "received_ms", "min_known_s"])
    op.add_column("flight_days", sa.Column("eobt_known_s", sa.Double))
    op.add_column("radar_frames", sa.Column("deleted_s", sa.Double))
    op.create_table(
        "flight_checkpoints",
        sa.Column("day", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("min_as_of_s", sa.Double, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
