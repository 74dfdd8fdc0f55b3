"""What a program may import."""

import inspect

import pytest

import rankscope
from tests.server.calls import EXAMPLE


def test_the_public_names_are_these():
    assert rankscope.__all__ == ["InputError", "Report", "diagnose"]


def test_diagnose_keeps_its_parameters():
    parameters = inspect.signature(rankscope.diagnose).parameters.values()
    assert [(one.name, one.kind.name) for one in parameters] == [
        ("paths", "VAR_POSITIONAL"),
        ("targets", "KEYWORD_ONLY"),
        ("playbooks", "KEYWORD_ONLY"),
    ]


def test_diagnose_gives_a_report():
    report = rankscope.diagnose(EXAMPLE / "slurm-7310.out", str(EXAMPLE / "node07"), targets={"step_time_s": 1})
    assert isinstance(report, rankscope.Report)
    assert (report.verdict.cause, report.verdict.culprits[0].host) == ("gpu_lost", "node07")
    assert "step_time_s" in [target.metric for target in report.health.targets]


def test_bad_input_raises_what_the_docstring_says():
    with pytest.raises(rankscope.InputError, match="nowhere"):
        rankscope.diagnose("nowhere")
    with pytest.raises(rankscope.InputError, match="nowhere"):
        rankscope.diagnose(EXAMPLE, playbooks="nowhere")
    with pytest.raises(ValueError, match="no metric 'speed'"):
        rankscope.diagnose(EXAMPLE, targets={"speed": 1})
