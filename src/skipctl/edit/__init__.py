"""The one way to change the database's files."""
