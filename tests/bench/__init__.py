"""Measures hcd and its peers in one run. docs/benchmarks.md gives each row's method."""
