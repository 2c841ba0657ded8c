"""Read pytest's items and reports, for the plugin and for the runner's child alike."""
