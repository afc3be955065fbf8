"""Hosting the workflows and activities. A laptop is a cluster of one: every command uses the same `Worker`.

worker.py, pollers.py     Which task queues this process polls, and its entry in the record of live workers
reconciler.py             Wakes a Goal's workflow after a change from outside, and starts missing workflows
driving.py                What `run` and `turn submit` do: serve one Goal, and wait for it
service.py, local_goals.py    What `turnkeeper worker` does: serve a cluster's queue, and this machine's Goals
connection.py, server.py  Reaching Temporal, and the embedded server
"""
