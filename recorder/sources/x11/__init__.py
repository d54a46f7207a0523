"""X11, over XCB: unlike Xlib, it survives the death of the server."""

from recorder.errors import CaptureError

try:
    import xcffib  # noqa: F401
except OSError as error:
    raise CaptureError(f"recording X11 needs libxcb (the package libxcb1): {error}") from None
