"""`edit` and `remove`: the changes that a maintainer would otherwise make by hand."""
