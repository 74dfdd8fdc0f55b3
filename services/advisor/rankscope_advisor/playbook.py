"""Picks the steps that fit a run, and fills them with its names and figures. The steps are in `playbooks/`."""

from collections.abc import Sequence

from rankscope_advisor.playbook_files import Playbooks, built_in
from rankscope_advisor.playbook_goals import experiment
from rankscope_advisor.playbook_reach import Reached, reach
from rankscope_advisor.playbook_situation import Situation, situation
from rankscope_advisor.playbook_steps import StepTemplate
from rankscope_advisor.playbook_templates import as_text, can_fill
from rankscope_schemas.report import Assessment, EarlierFailure, Step


def playbook(
    diagnosis: Assessment, playbooks: Playbooks | None = None, earlier: Sequence[EarlierFailure] = ()
) -> list[Step]:
    run = situation(diagnosis, earlier)
    fitting = [template for template in (built_in() if playbooks is None else playbooks) if _fits(template, run)]
    steps: list[Step] = []
    for template in sorted(fitting, key=lambda template: (template.effect != "reads", template.order)):
        on = "here" if run.holds("simulated") else template.on
        if reached := reach(on, _commands(template, run), run):
            steps.append(_step(template, reached, run, priority=len(steps) + 1))
    return steps


def _fits(template: StepTemplate, run: Situation) -> bool:
    if run.diagnosis.verdict.cause not in template.causes or not all(map(run.holds, template.when)):
        return False
    if template.effect == "disrupts" and (run.holds("simulated") or not run.holds("sure")):
        return False
    texts = (template.title, template.success_metric, template.validation, template.guardrail, template.rollback)
    return all(can_fill(text or "", run.values) for text in (*texts, *template.set.values()))


def _commands(template: StepTemplate, run: Situation) -> Sequence[str]:
    if run.holds("simulated"):
        return template.simulated  # its hosts' names may well be those of real ones
    if run.holds("amd") and template.amd:
        return template.amd
    return (*getattr(template, run.scheduler), *template.command)


def _step(template: StepTemplate, reached: Reached, run: Situation, priority: int) -> Step:
    def text(words: str) -> str:
        return as_text(words, run.values)

    disruptive, trial, success = template.effect == "disrupts", None, text(template.success_metric)
    guardrail = text(template.guardrail or "It only reads.")
    if template.set:
        settings = {key: text(value) for key, value in template.set.items()}
        trial, goal = experiment(run.diagnosis, settings, template.goal)
        success = f"{goal} {success}"
    return Step(
        priority=priority,
        owner=template.owner,
        title=text(template.title) + reached.title_note,
        command=reached.command,
        success_metric=success,
        validation=text(template.validation),
        guardrail=f"{'Disruptive. ' * disruptive}{guardrail} {reached.guardrail_note}".strip(),
        rollback=text(template.rollback or "None needed."),
        disruptive=disruptive,
        experiment=trial,
    )
