"""Inside pytest: find the skips that are written in test code, and switch chosen ones off."""
