"""Side-by-side timings against what a researcher would otherwise run: python -m benchmarks NAME."""
