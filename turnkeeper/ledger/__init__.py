"""The ledger: each Goal's history of events, and the tables of its present state that are derived from them.

Start at `ledger.Ledger.change`. It locks a Goal, calls a rule from `core`, and stores the events that the rule recorded
and the rows that they changed, all in one transaction. Then read:

- `goal_state`, `statements` and `tables`: how a rule's reads and events become SQL, and the schema.
- `database`, with `sqlite`, `postgres` and `journal`: transactions and migration on the three kinds of ledger.
- `transfer`, `lines` and `replay`: export and import, whose format the file ledger shares.
- `audit`: an independent check of a history against the receipt contract.
"""
