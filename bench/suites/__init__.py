"""The suites of `python -m bench`. Each returns the tables to print."""
