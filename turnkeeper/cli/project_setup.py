"""`init` and `doctor`: the commands that prepare a project, and examine this machine."""

from pathlib import Path

import typer

from turnkeeper.cli.output import Json, call, report, table
lazy from turnkeeper.client.doctor import unset_malformed_variables


def init(as_json: Json = False) -> None:
    """Write a turnkeeper.toml with a check that suits this project."""
    made = call(lambda keeper: keeper.init())
    check = f"Its check is: {made.check}" if made.check else "No tests were found, so set `check` in it."
    report(as_json, made, f'Wrote {made.path}\n{check}\nNext: turnkeeper run "What you want done"')


def doctor(as_json: Json = False) -> None:
    """Examine git, the agents, the server and the ledger, and say how to mend each."""
    malformed = unset_malformed_variables()
    examined = call(lambda keeper: keeper.doctor(Path()), logs=True)
    # A default stood in for each malformed setting, and it is no comfort that the default works.
    subjects = {finding.subject for finding in malformed}
    findings = [*malformed, *(each for each in examined if each.level != "ok" or each.subject not in subjects)]
    ok = all(finding.level != "problem" for finding in findings)
    rows = table([[f.level, f.subject, f"{f.message} {f.remedy}".strip()] for f in findings])
    report(as_json, {"ok": ok, "findings": findings}, "\n".join(rows))
    raise typer.Exit(0 if ok else 1)
