"""From a diagnosis to advice: the whole of the advisor's judgement, with no clock, socket or database."""

from rankscope_advisor.council import council
from rankscope_advisor.playbook import playbook
from rankscope_advisor.playbook_files import Playbooks
from rankscope_advisor.retry import retry
from rankscope_schemas.report import Advice, Assessment


def advise(diagnosis: Assessment, playbooks: Playbooks | None = None) -> Advice:
    """`playbooks` come from `load_playbooks`. Without them, the steps are those that ship."""
    steps, again = playbook(diagnosis, playbooks), retry(diagnosis)
    return Advice(retry=again, playbook=steps, council=council(diagnosis, steps, again))
