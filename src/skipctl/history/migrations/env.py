"""Alembic runs this, inside the transaction that holds the history's write lock."""

from alembic import context

from skipctl.history.tables import VERSION_TABLE

connection = context.config.attributes["connection"]
context.configure(connection=connection, version_table=VERSION_TABLE, transactional_ddl=True)
context.run_migrations()
