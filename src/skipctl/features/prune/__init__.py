"""From the evidence of many machines to the edits that it proves."""
