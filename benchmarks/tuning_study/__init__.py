"""The parts of `python -m benchmarks.tuning`."""
