"""Hosting the workflows and activities. A laptop is a cluster of one: every command uses the same `Worker`.

driving.py          What `run` and `turn submit` do: serve one Goal, start its workflow, and wait for it
standing_worker.py  What `turnkeeper worker` does, with `local_goals.py`, and `monitor.py` for health and metrics
worker.py           Which task queues this process serves. `pollers.py` has the Temporal workers that poll them.
reconciler.py       Wakes a Goal's workflow after a change from outside, and starts missing workflows
goal_watcher.py     Notices which Goals have changed in the ledger
pull_request_watcher.py  Asks forges what has changed. `looking_after.py` is how `run` stays with a pull request.
schedules.py        Keeps the Temporal Schedule of each routine, for a standing worker
starting.py         Starting workflows. `waiting.py` waits for them.
stuck.py            Telling why a Turn is not getting on. `liveness.py` tells if no worker is there for it.
connection.py       Reaching Temporal, at the address that `address.py` reads
server.py           The embedded Temporal server. `binary.py` fetches it, and `server_watcher.py` ends it.
"""
