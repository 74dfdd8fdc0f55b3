import pytest

from rankscope.offline import report_on

LABELS = 'gpu="2",UUID="GPU-2",Hostname="gpu4"'


@pytest.mark.parametrize(
    ("codes", "gap_s", "is_lost"),
    [
        ((0, 0, 79, 79), 15, True),
        ((None, None, 79), 15, True),
        ((79, 79, 79), 15, False),
        ((79, 0, 79), 15, False),
        ((0, 13), 15, False),
        ((0, 79), 3600, False),
        ((0, 79), None, False),
    ],
)
def test_only_a_dated_change_of_the_gauge_is_a_fault(tmp_path, codes, gap_s, is_lost):
    with (tmp_path / "dcgm.prom").open("w") as file:
        for number, code in enumerate(codes):
            stamp = f" {(1_772_500_000 + number * gap_s) * 1000}" if gap_s else ""
            file.write(f"DCGM_FI_DEV_GPU_TEMP{{{LABELS}}} 60{stamp}\n")
            if code is not None:
                file.write(f'DCGM_FI_DEV_XID_ERRORS{{{LABELS},err_code="{code}"}} {code}{stamp}\n')
    verdict = report_on([tmp_path]).verdict
    expected = ("gpu_lost", [("gpu4", 2)]) if is_lost else ("inconclusive", [])
    assert (verdict.cause, [(one.host, one.gpu) for one in verdict.culprits]) == expected
