"""Real servers and a real proxy, for tests and benchmarks. See tests/README.md."""
