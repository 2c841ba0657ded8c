"""Checks of a database, and the impact of a change to it."""
