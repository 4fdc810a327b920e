"""Benchmarks of Tidings, alone and compared with its peers. README.md describes the method."""
