"""What a Python program uses without a daemon."""
