"""From outcomes and bug reports to known issues."""
