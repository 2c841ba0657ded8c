"""Run the suite with the rules on, a process for each file, through crashes and GPU faults."""
