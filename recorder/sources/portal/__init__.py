"""The ScreenCast portal, and the PipeWire streams that it opens."""
