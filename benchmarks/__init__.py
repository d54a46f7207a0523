"""Measurements. Each module is a command: see docs/performance.md."""
