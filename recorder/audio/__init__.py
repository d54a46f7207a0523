"""Audio from PulseAudio or PipeWire, placed on the monotonic clock."""
