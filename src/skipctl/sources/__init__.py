"""Test code: reading the skips that are written in it, and taking them out."""
