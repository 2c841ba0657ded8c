"""Errors, limits, text and files: what any program needs. Standard library only."""
