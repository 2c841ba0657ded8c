"""Write the entries of another tool's list into the database."""
