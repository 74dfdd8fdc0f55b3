"""Six roles, each with its own question about one run. What they know of each cause is in `notes/`."""

from collections.abc import Sequence

from rankscope_advisor.council import designer, developer, performance, product, qa, sre
from rankscope_advisor.council.case import Case
from rankscope_catalog.roles import ROLES
from rankscope_schemas.report import Assessment, Opinion, Retry, Step

_SPEAKERS = {
    "Product Manager": product.opinion,
    "Developer": developer.opinion,
    "QA Engineer": qa.opinion,
    "Designer": designer.opinion,
    "Performance Engineer": performance.opinion,
    "SRE": sre.opinion,
}


def council(diagnosis: Assessment, steps: Sequence[Step], retry: Retry) -> list[Opinion]:
    case = Case(diagnosis, steps, retry)
    said = ((seat.role, _SPEAKERS[seat.role](case)) for seat in ROLES)
    return [Opinion(role=role, advice=advice, because=because) for role, (advice, because) in said]
