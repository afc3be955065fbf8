"""Child processes: how they are supervised, confined and logged, and what environment they get.

Start with `Shell.run` in `processes.py`, which hands each command to a helper process (`supervisor.py`). `sandbox.py`
decides what a command may read and write, and `landlock.py` or `seatbelt.py` enforces that. `environment.py` gives the
command its variables, and `output.py` logs what it prints.
"""
