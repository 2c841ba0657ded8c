"""One module per source of facts. Those that load a vendor runtime run in a child process."""
