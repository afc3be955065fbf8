"""The steps of a Turn, and the jobs around them. Each reads from the ledger whether it is due, so it may run twice.

They are plain functions, one to a file. `definitions.py` makes Temporal activities of them.
"""
