"""One recording: its threads, its pacing, its counters and its way down."""
