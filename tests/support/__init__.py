"""What tests and benchmarks share: private servers and ways to wait for them."""
