"""X11, over XCB: unlike Xlib, it survives the death of the server."""
