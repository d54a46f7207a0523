"""What the desktop shows of us: notifications and the tray icon."""
