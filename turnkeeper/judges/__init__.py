"""The judges of a Turn's work. Each looks at one commit, and gives a pass or a failure with feedback.

Start with `judge.py`, which has the interface and the loop. `commands.py` has the judges that run set-up and the
owner's checks. The other modules keep an agent from passing a check by editing the check: see `protected_paths.py`.
"""
