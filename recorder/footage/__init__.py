"""Reading finished recordings."""
