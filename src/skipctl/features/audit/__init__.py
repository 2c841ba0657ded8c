"""Find the skips that are written in test code, and prove which of them are stale."""
