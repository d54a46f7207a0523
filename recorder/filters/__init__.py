"""What is done to a frame between its source and its converter."""
