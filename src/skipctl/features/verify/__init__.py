"""Re-run what the rules hide, under a supervisor, and record the evidence."""
