"""Commands that are done at once, and record nothing."""
