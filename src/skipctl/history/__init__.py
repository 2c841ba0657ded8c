"""The store of finished runs, on SQLite or PostgreSQL. The only code that contains SQL."""
