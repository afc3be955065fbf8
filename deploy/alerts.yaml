# Prometheus rules. docs/runbook.md says what to do about each.
groups:
  - name: turnkeeper
    rules:
      - alert: TurnkeeperStepFailing
        expr: max(turnkeeper_delayed_turns) > 0
        for: 5m
        annotations:
          summary: "A Turn's step keeps failing. Run: turnkeeper stuck"
      - alert: TurnkeeperSettlementSlow
        # Set this above the time that your checks take.
        expr: max(turnkeeper_oldest_unsettled_turn_seconds) > 1800
        annotations:
          summary: "A Turn has had its result for half an hour, and is not settled. Run: turnkeeper stuck"
      - alert: TurnkeeperNoWorker
        expr: absent(turnkeeper_ready == 1)
        for: 2m
        annotations:
          summary: No worker reaches both Temporal and the ledger.
      - alert: TurnkeeperGateOpen
        expr: max(turnkeeper_open_gates) > 0
        for: 12h
        annotations:
          summary: "A Goal is waiting for its owner. Run: turnkeeper status"
