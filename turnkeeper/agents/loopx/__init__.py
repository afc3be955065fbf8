"""`--agent loopx:CMD`: a host adapter that was written for LoopX's generic command protocol. It runs unchanged."""

from turnkeeper.agents.adapter import Adapter, Footprint

ADAPTER = Adapter(
    name="loopx",
    title="A LoopX adapter",
    takes_command=True,
    launcher=f"{__name__}.launcher",
    reports="nothing",
    can_review=False,
    footprint=Footprint(state=("~/.loopx",)),
)
