"""From what users type to what a recording does."""
