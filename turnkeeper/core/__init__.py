"""The rules of a Goal: what may run next, what a Turn's result leads to, and what is charged.

Nothing here reads a clock, a file or Temporal. A rule is a plain function whose first argument is a `GoalState`: one
Goal at one moment, inside one ledger transaction. The rule reads that state and records events, and `projection`
applies each event to the models at once. `Ledger.change` calls a rule and stores what it recorded. `Ledger.read` calls
a rule and discards what it recorded.

Read in this order:

- `models`, `events` and `phases`: what is stored, what can happen, and the life of a Turn.
- `decision`: whether a Turn should run, and on what.
- `admission`, `execution` and `settlement`: one Turn, from its reservation to its debit. `closing` has the ways in
  which it ends uncharged.
- `steering`, `frontier` and `limits`: the owner's commands, changes to the Todos, and the Quota and Limits.
"""
