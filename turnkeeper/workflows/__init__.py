"""The Temporal workflows. They hold order and waiting only: every fact is in the ledger. Start reading at `turn.py`."""
