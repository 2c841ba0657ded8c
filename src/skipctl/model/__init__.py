"""Test ids, dtypes, links and outcomes: the values that every layer shares."""
