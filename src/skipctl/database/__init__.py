"""The YAML database: loading, validation, the compiled cache, and edits."""
