"""A large job costs work in proportion to its size, and its report stays small. Work is counted in calls."""

import cProfile
import pstats

import pytest

from rankscope_advisor.advice import advise
from rankscope_bundle.sources import find_sources
from rankscope_diagnose.diagnosis import assess, diagnose
from rankscope_ingest.observe import observe
from rankscope_report.incident import incident_report
from rankscope_report.text import print_text
from rankscope_schemas.report import Report
from tests import lines

FEW_HOSTS, MANY_HOSTS = 24, 96  # of four ranks each


def ranks_on(host):
    return f"{4 * host}-{4 * host + 3}"


def name_of(rank):
    return "".join(chr(ord("a") + int(digit)) for digit in f"{rank:04}")


def same_exception(host):
    return {"train.log": [*lines.raises(ranks_on(host), "ValueError: bad batch"), *summary(host)["train.log"]]}


def different_exceptions(host):
    ranks = lines.ranks_in(ranks_on(host))
    return {"train.log": [line for rank in ranks for line in lines.raises(str(rank), f"KeyError: {name_of(rank)}")]}


def summary(host):
    return {"train.log": [*lines.torchrun(4 * host, 1, "10:10:00")]}


def hang(host):
    return {"train.log": [*lines.timeout(ranks_on(host), "10:20:00")]}


def xid(host):
    report = "[Tue Mar  3 10:10:00 2026] NVRM: Xid (PCI:0000:1b:00): 79, pid=1, GPU has fallen off the bus."
    return hang(host) | {"dmesg.txt": [report]}


def ports(host):
    rates = ("400", "200" if host % 5 == 0 else "400", "down" if host % 3 == 0 else "400")
    return hang(host) | {"ibstat.txt": [*lines.ibstat(*rates)]}


def links_down(host):
    failure = [*lines.retries(lines.host_of(4 * host), "10.0.0.9")]
    return {"train.log": failure, "dmesg.txt": ["[ 9000.100000] mlx5_core 0000:18:00.0 ib0: Link down"]}


def garbled_links(host):
    """No two links are alike, so each is a suspect of its own."""
    header = "index, utilization.gpu [%], pcie.link.width.current, pcie.link.width.max"
    return {"train.log": [], "links.csv": [header, *(f"{gpu}, 99 %, {gpu + 1}, {16 + host}" for gpu in range(4))]}


each_shape = pytest.mark.parametrize(
    "shape", [same_exception, different_exceptions, summary, hang, xid, ports, links_down, garbled_links]
)


def read(folder, shape, hosts):
    for host in range(hosts):
        files = shape(host)
        files["train.log"][:0] = lines.init(ranks_on(host), 4 * hosts)
        (its_folder := folder / lines.host_of(4 * host)).mkdir(parents=True)
        for name, text in files.items():
            (its_folder / name).write_text("\n".join(text) + "\n")
    return observe(find_sources([folder]))


def calls_to_assess(observations):
    profile = cProfile.Profile()
    profile.runcall(assess, observations)
    return pstats.Stats(profile).total_calls


@each_shape
def test_work_grows_no_faster_than_the_job(shape, tmp_path):
    small, large = (read(tmp_path / str(hosts), shape, hosts) for hosts in (FEW_HOSTS, MANY_HOSTS))
    assess(small)  # the first call also builds the models' validators

    assert calls_to_assess(large) <= 1.05 * MANY_HOSTS / FEW_HOSTS * calls_to_assess(small)


@each_shape
def test_report_stays_small(shape, tmp_path, capsys):
    assessment = assess(read(tmp_path, shape, MANY_HOSTS))
    report = Report.of(assessment, advise(assessment))
    print_text(report)

    assert len(capsys.readouterr().out) < 4000
    assert len(incident_report(report)) < 6000
    assert len(report.model_dump_json(exclude={"inputs": True, "job": {"hosts"}})) < 25_000
    assert len(report.job.hosts) == MANY_HOSTS
    assert len(report.inputs) == sum(path.is_file() for path in tmp_path.rglob("*"))


def test_the_first_of_many_different_exceptions_is_named_wherever_it_stands(tmp_path):
    def shape(host):
        ended = lines.torchrun(4 * host, 1, "10:05:00" if host == FEW_HOSTS - 1 else "10:10:00")
        began = f"[2026-03-03 10:{'04' if host == FEW_HOSTS - 1 else '09'}:58] Saving checkpoint to /ckpt/{host}"
        return {"train.log": [began, *lines.raises(str(4 * host), f"KeyError: {name_of(host)}"), *ended]}

    verdict = assess(read(tmp_path, shape, FEW_HOSTS)).verdict

    assert [culprit.rank for culprit in verdict.culprits] == [4 * (FEW_HOSTS - 1)]
    assert verdict.summary.endswith(f"The job raised {FEW_HOSTS} different exceptions.")


def test_only_the_diagnosis_of_an_event_has_a_rank_map_and_a_picture(tmp_path):
    observations = read(tmp_path, hang, 2)

    diagnosis = diagnose(observations)

    assert [(one.rank, one.host, one.gpu) for one in diagnosis.rank_map] == [
        (rank, lines.host_of(rank), rank % 4) for rank in range(8)
    ]
    assert [host for host, *_ in diagnosis.picture.course.ranks.hosts] == ["gpu4", "gpu5"]
    assert diagnosis.model_dump(exclude={"rank_map", "picture"}) == assess(observations).model_dump()
