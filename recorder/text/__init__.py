"""Reads the text in pictures of a screen. Only `extra` works without the `text` extra."""
