"""Plans: the task files that people already have, and how their tasks become a Goal's Todos.

`formats` picks the parser for a file, and each parser fills a `PlanBuilder`, which gives a `Plan`. `importing` applies
a `Plan` to a Goal, and `matching` and `carrying` recognise the work that was imported before. The parsers are slow
to load, so import `formats` only when a file is about to be read.
"""
