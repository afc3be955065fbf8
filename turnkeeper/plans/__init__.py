"""Plans: the task files that people already have, and how their tasks become a Goal's Todos.

`formats` picks the parser for a file, and each parser fills a `PlanBuilder`, which gives a `Plan`. `importing` applies
a `Plan` to a Goal, and `matching` and `carrying` recognise the work that was imported before. `writing` makes the
file for `turnkeeper plan`. The parsers are slow to load, so import `formats` with `lazy`.

Markdown is read in stages: `markdown_outline` classifies lines, `markdown_sections` nests them, `markdown_units` picks
the unit of work, `markdown_states` says which sections are done, and `markdown` makes the items. JSON and YAML go
through `task_search`, which finds the list, `task_fields`, which reads one task, and `task_list`.
"""
