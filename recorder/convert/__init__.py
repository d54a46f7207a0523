"""From a frame's pixels to what an encoder takes, on the GPU or the CPU."""
