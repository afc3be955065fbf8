"""Order and waiting only. Facts live in the ledger, and activities are called by name."""
