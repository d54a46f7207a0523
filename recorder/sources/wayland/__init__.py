"""Wayland compositors that let a client copy their outputs."""
