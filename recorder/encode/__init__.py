"""Pictures and audio in, packets out."""
