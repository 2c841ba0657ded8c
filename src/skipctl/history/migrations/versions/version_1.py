"""The first tables."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Integer, LargeBinary, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    for name in ("skipctl_tests", "skipctl_errors", "skipctl_machines"):
        op.create_table(
            name,
            Column("number", Integer, primary_key=True, autoincrement=False),
            Column("digest", BigInteger, nullable=False, unique=True),
            Column("text", Text, nullable=False),
        )
    op.create_table(
        "skipctl_runs",
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("key", Text, nullable=False, unique=True),
        Column("time", Double, nullable=False),
        Column("machine", Integer, ForeignKey("skipctl_machines.number"), nullable=False),
        Column("target", Text),
        Column("commit", Text),
        Column("options", Text, nullable=False),
        Column("is_stated", Boolean, nullable=False),
        Column("evidence", LargeBinary),
    )
    op.create_table(
        "skipctl_blocks",
        Column("block", Integer, primary_key=True, autoincrement=False),
        Column("run", Integer, ForeignKey("skipctl_runs.number"), primary_key=True, index=True),
        Column("cells", LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )
