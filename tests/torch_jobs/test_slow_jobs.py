"""Slows real torchrun jobs on the CPU, and expects the reason back from their profiler traces."""

import random

import pytest

import rankscope
from tests.torch_jobs.launch import SEEDS, run_job

CAUSES = {
    "none": "healthy",
    "slow_rank": "straggler",
    "slow_loader": "dataloader_bottleneck",
    "one_slow_loader": "dataloader_bottleneck",
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("fault", CAUSES)
@pytest.mark.drill
def test_slowness_is_named(torch_python, tmp_path, fault, seed):
    size = 3 + seed % 3
    culprit = random.Random(f"{fault}/{seed}").randrange(size)

    assert run_job(torch_python, "slow_train.py", tmp_path, size, fault, culprit) == 0

    verdict = rankscope.diagnose(tmp_path / "dumps").verdict
    named = [culprit] if fault in ("slow_rank", "one_slow_loader") else []
    assert (verdict.cause, [found.rank for found in verdict.culprits]) == (CAUSES[fault], named), verdict.summary
