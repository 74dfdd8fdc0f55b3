"""A step as a playbook file gives it. docs/reference/playbooks.md describes each key."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StringConstraints

from rankscope_advisor.playbook_situation import CONDITIONS, DEVICE_VALUES, FREE_TEXT_VALUES, VALUES
from rankscope_advisor.playbook_templates import names_in, names_in_quotes
from rankscope_schemas.causes import Cause
from rankscope_schemas.report import Model


def _known_names(template: str, known: frozenset[str] = VALUES) -> str:
    if unknown := names_in(template) - known:
        raise ValueError(f"there is no value {{{{{min(unknown)}}}}} here; there are {', '.join(sorted(known))}")
    return template


def _safe_command(template: str) -> str:
    if quoted := names_in_quotes(template) & FREE_TEXT_VALUES:
        raise ValueError(f"{{{{{min(quoted)}}}}} is quoted for you, so it must stand outside quotes")
    return _known_names(template, VALUES | DEVICE_VALUES)


def _known_condition(condition: str) -> str:
    if condition.removeprefix("not ") not in CONDITIONS | VALUES:
        raise ValueError(f"there is no condition {condition!r}; there are {', '.join(sorted(CONDITIONS | VALUES))}")
    return condition


_OneOrMore = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
_Filled = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Text = Annotated[_Filled, AfterValidator(_known_names)]
_Commands = Annotated[tuple[Annotated[_Filled, AfterValidator(_safe_command)], ...], _OneOrMore]


class StepTemplate(Model):
    model_config = ConfigDict(extra="forbid")

    id: _Filled
    causes: Annotated[tuple[Cause, ...], _OneOrMore, Field(min_length=1)]
    when: Annotated[tuple[Annotated[str, AfterValidator(_known_condition)], ...], _OneOrMore] = ()
    enabled: bool = True
    effect: Literal["reads", "changes_job", "disrupts"]
    order: int = 50
    owner: Literal["SRE", "Performance Engineer", "Developer", "QA Engineer"]
    title: _Text
    on: Literal["here", "hosts", "bad_hosts", "repeat_hosts", "workers"] = "here"
    command: _Commands = ()
    slurm: _Commands = ()
    kubernetes: _Commands = ()
    ssh: _Commands = ()
    amd: _Commands = ()
    simulated: _Commands = ()
    success_metric: _Text
    validation: _Text
    guardrail: _Text | None = None
    rollback: _Text | None = None
    set: dict[Annotated[str, StringConstraints(pattern=r"^[A-Za-z]\w*$")], _Text] = Field(default_factory=dict)
    goal: Literal["step_time", "throughput", "cause_gone"] = "step_time"

    @property
    def has_command(self) -> bool:
        return any((self.command, self.slurm, self.kubernetes, self.ssh, self.amd, self.simulated))
