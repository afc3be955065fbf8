"""What people and agents are shown, computed from a Goal's state with no I/O.

`envelope` and `prompt` are what an agent gets. `status`, `timeline` and `report` are what the command line, the web
page and the SDK show to the owner. The fields of these models are the public JSON output.
"""
