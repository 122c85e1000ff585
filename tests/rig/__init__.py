"""Real parts for tests and benchmarks: brokers, subscribers and meltwatch processes."""
