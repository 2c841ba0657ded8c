"""Start pytest and other commands, and survive whatever they do. Nothing here knows of rules."""
