"""The data that flows through a recording."""
