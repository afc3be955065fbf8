"""A Goal's files: where an agent edits them, where they are checked, and how they reach the owner's repository.

Work moves through four places:

    workspace --snapshot--> store --checkout--> check tree
                              '--compare-and-swap--> the Goal's branch, in the owner's repository or a shared remote

Start with `workspace.py`, and then follow a Turn: `snapshot.py` turns the agent's files into a commit, `check_tree.py`
gives the checks a clean copy of it, and `branch.py` lands it. `folder.py` has what a workspace and a check tree share,
such as set-up. `git.py`, `store.py` and `tree.py` are the git plumbing underneath.
"""
