"""The steps of a Turn. Each reads its precondition from the ledger, and may run more than once.

They are plain functions. `registry` alone makes Temporal activities of them.
"""
