"""Write an inventory: the tests that exist, hidden or not."""
