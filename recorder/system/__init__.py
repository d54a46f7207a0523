"""What any Linux program needs: sockets, signals, shared memory and logs."""
