"""The tables as they are now. A change needs a new step in migrations.py."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
)

VERSION_TABLE = "skipctl_version"
METADATA = MetaData()
VERSIONS = Table(VERSION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))


def _texts(name: str) -> Table:
    """Each text is stored once, under a number. Texts can be too long for an index."""
    return Table(
        name,
        METADATA,
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("digest", BigInteger, nullable=False, unique=True),
        Column("text", Text, nullable=False),
    )


TESTS = _texts("skipctl_tests")
ERRORS = _texts("skipctl_errors")
MACHINES = _texts("skipctl_machines")
RUNS = Table(
    "skipctl_runs",
    METADATA,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("key", Text, nullable=False, unique=True),
    Column("time", Double, nullable=False),
    Column("machine", Integer, ForeignKey(MACHINES.c.number), nullable=False),
    Column("target", Text),
    Column("commit", Text),
    Column("options", Text, nullable=False),
    Column("is_stated", Boolean, nullable=False),
    Column("evidence", LargeBinary),
)
BLOCKS = Table(
    "skipctl_blocks",
    METADATA,
    Column("block", Integer, primary_key=True, autoincrement=False),
    Column("run", Integer, ForeignKey(RUNS.c.number), primary_key=True, index=True),
    Column("cells", LargeBinary, nullable=False),
    sqlite_with_rowid=False,  # one test's blocks then lie side by side
)
