"""Pictures and sound in, packets out."""
