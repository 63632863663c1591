"""Reading and writing files, and simulated data."""
