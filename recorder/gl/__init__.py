"""Asynchronous readback for any OpenGL program. It works in whichever context is current."""
