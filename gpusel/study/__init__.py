"""The nested loop, and what it produces."""
