"""Upgrades from the first release, commit 87edc22.

To cover more stored state, add it to scenario.py and run `python -m tests.upgrade.generate_snapshot`.
To cover a new feature on old rows, write a test that uses the fixture `upgraded_service`.
"""
