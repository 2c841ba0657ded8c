"""Finished runs, as JUnit XML, pytest logs or accuracy tables, read into outcomes."""
