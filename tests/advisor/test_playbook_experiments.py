import pytest

from rankscope_catalog.metrics import METRICS
from rankscope_simulator.scenarios import SCENARIOS
from tests.advisor.advising import check_commands, check_filled
from tests.simulator.diagnosing import diagnosed


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_each_experiment_reaches_its_goal(scenario):
    first = diagnosed(scenario, gpus=4, nodes=2)
    check_filled(first, first.playbook)
    check_commands(step.command for step in first.playbook)
    trials = [step for step in first.playbook if step.experiment]
    assert bool(trials) == (scenario != "healthy")

    for step in trials:
        goal = step.experiment
        assert step.command.endswith(" ".join(f"--set {key}={value}" for key, value in goal.set.items()))
        second = diagnosed(scenario, gpus=4, nodes=2, set=goal.set)
        if not first.job.slow:
            assert second.verdict.cause == "healthy"
            continue
        before, after = (getattr(run.metrics, goal.metric) for run in (first, second))
        bound = goal.at_most or goal.at_least
        assert after <= bound < before if goal.at_most else after >= bound > before
        assert METRICS[goal.metric].show(bound) in step.success_metric
