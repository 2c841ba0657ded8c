"""Which rules apply to a test on a machine. Pure: no file, process or network is touched."""
