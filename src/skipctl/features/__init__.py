"""One package for each job. They do not import each other; the command line combines them."""
