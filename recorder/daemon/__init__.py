"""The daemon: its state, the supervision of recordings, and systemd."""
