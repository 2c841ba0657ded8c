"""Store finished runs and evidence in the history."""
