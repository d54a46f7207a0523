"""The processes that do jobs, and their supervision."""
