"""What is known of a machine, and how it is learned."""
