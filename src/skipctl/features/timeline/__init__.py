"""A test's past on each target: how often it fails, since when, and what changed."""
