"""From a diagnosis to advice: the whole of the advisor's judgement, with no clock, socket or database."""

from collections.abc import Sequence

from rankscope_advisor.council import council
from rankscope_advisor.playbook import playbook
from rankscope_advisor.playbook_files import Playbooks
from rankscope_advisor.retry import retry
from rankscope_schemas.report import Advice, Assessment, EarlierFailure


def advise(diagnosis: Assessment, playbooks: Playbooks | None = None, earlier: Sequence[EarlierFailure] = ()) -> Advice:
    """`playbooks` come from `load_playbooks`. Without them, the steps are those that ship."""
    steps, again = playbook(diagnosis, playbooks, earlier), retry(diagnosis)
    return Advice(retry=again, playbook=steps, council=council(diagnosis, steps, again), earlier_failures=list(earlier))
