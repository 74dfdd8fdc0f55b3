"""The tables. Each is a projection of events, and has one writer.

Documents are `json` and not `jsonb`, which refuses the NUL that a quoted log line can hold.
A change here needs a migration; a test compares the two.
"""

from rankscope_store.tables import advisor, api, diagnose, guardian
from rankscope_store.tables.common import metadata

__all__ = ["advisor", "api", "diagnose", "guardian", "metadata"]
