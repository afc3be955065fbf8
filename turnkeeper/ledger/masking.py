"""Masking secrets in events before they are recorded. Tables, prompts and exports are all made from events."""

from pydantic import BaseModel

from turnkeeper.core.findings import Finding
from turnkeeper.core.result import ProposedTodo
from turnkeeper.masking import mask

# The fields that hold what an agent or a command has said. Ids, paths and the owner's commands have other names,
# and must be stored exactly.
_FREE_TEXT = frozenset(
    {"output", "diff", "summary", "question", "reason", "feedback", "flaw", "commit_message", "learned"}
)
_FREE_TEXT_BY_MODEL: dict[type, frozenset[str]] = {
    ProposedTodo: frozenset({"title", "detail"}),
    Finding: frozenset({"path", "text"}),
}


def masked[M: BaseModel](model: M) -> M:
    """Return the model itself if it holds no secret, and otherwise a masked copy."""
    free_text = _FREE_TEXT_BY_MODEL.get(type(model), _FREE_TEXT)
    changes: dict[str, object] = {}
    for name, value in vars(model).items():
        new: object = value
        if isinstance(value, BaseModel):
            new = masked(value)
        elif isinstance(value, list):
            new = [
                masked(item) if isinstance(item, BaseModel) else mask(item) if name in free_text else item
                for item in value
            ]
        elif name in free_text and isinstance(value, str):  # A price has an `output` too.
            new = mask(value)
        if new is not value and new != value:
            changes[name] = new
    return model.model_copy(update=changes) if changes else model
