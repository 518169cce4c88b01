"""The log behind `GET /events`."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "event_topics",
        sa.Column("topic", sa.String(64), primary_key=True),
        sa.Column("log_id", sa.String(16), nullable=False),
        sa.Column("last_number", sa.BigInteger, nullable=False),
        sa.Column("state_version", sa.BigInteger, nullable=False),
        sa.Column("locked_until_s", sa.Double, nullable=False),
    )
    op.create_table(
        "events",
        sa.Column("log_id", sa.String(16), primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("is_current", sa.Boolean, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
