"""Real servers, a test card and a decoder, for the tests, the benchmarks and the demo."""
