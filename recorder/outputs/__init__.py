"""Where packets go: files, the replay buffer and live streams."""
