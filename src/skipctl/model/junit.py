"""The names that the plugin adds to JUnit XML, whose own dotted names lose the test's id."""

ID = "skipctl_id"
ISSUES = "skipctl_issues"
ACTION = "skipctl_action"
ARGUMENTS = "skipctl_arguments"
WHOLE_FILE = "(whole file)"
"""The name of the test that stands for a file that is not imported."""
