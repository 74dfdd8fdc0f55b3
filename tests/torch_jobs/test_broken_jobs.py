"""Breaks real torchrun jobs on the CPU."""

import random

import pytest

import rankscope
from tests.drills import further
from tests.torch_jobs.launch import SEEDS, run_job

CAUSES = {"stall": "rank_stalled", "crash": "worker_failure", "mismatch": "collective_mismatch"}


def named(*paths):
    verdict = rankscope.diagnose(*paths).verdict
    return verdict.cause, [culprit.rank for culprit in verdict.culprits]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("fault", ["stall", further("crash"), further("mismatch")])
def test_broken_rank_is_named(torch_python, tmp_path, fault, seed):
    size = 3 + seed % 3
    culprit = random.Random(f"{fault}/{seed}").randrange(size)

    assert run_job(torch_python, "train.py", tmp_path, size, fault, culprit) != 0

    log = tmp_path / "train.log"
    assert named(log, tmp_path / "dumps") == (CAUSES[fault], [culprit]), log.read_text()
    # gloo prints one and the same timeout on every rank of a mismatch, so its log alone must blame nobody.
    assert named(log) == (("inconclusive", []) if fault == "mismatch" else (CAUSES[fault], [culprit])), log.read_text()
