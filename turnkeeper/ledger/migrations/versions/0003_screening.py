"""Events and settings for screening, the sandbox and a moved repository.

No table changes, and every new field has a default. The new number makes older releases refuse the ledger, with a
clear message, instead of failing on an event that they do not know.
"""

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    pass
