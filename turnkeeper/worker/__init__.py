"""Wiring: the embedded server, Temporal workers, and the reconciler that keeps workflows true to the ledger."""
