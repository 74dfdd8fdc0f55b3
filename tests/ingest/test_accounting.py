import pytest

from rankscope_bundle.hostlists import expand_hosts
from rankscope_schemas.facts.slurm import SlurmNode, SlurmRecord
from tests.reading import facts

TABLES = {
    "fixed": (
        "JobID           JobName  Partition      State ExitCode \n"
        "------------ ---------- ---------- ---------- -------- \n"
        "812              my run        gpu CANCELLED+      0:0 \n"
        "812.0          torchrun            OUT_OF_ME+    0:125 \n"
    ),
    "pasted": "JobID JobName Partition State ExitCode\n812 a gpu CANCELLED by 7 0:0\n812.0 b OUT_OF_MEMORY 0:125\n",
    "delimiter in a name": "JobID|JobName|State|ExitCode|\n812|a|b|CANCELLED by 7|0:0|\n812.0|b|OUT_OF_MEMORY|0:125|\n",
    "newline in a field": "State|#SubmitLine|#ExitCode|#JobID\nCANCELLED|#sbatch\n\n a.sh|#0:0|#812\nOUT_OF_MEMORY|#|#0:125|#812.0\n",
    "saved as CSV": '"JobID","JobName","State","ExitCode"\n"812","a,b","CANCELLED","0:0"\n"812.0","","OUT_OF_MEMORY","0:125"\n',
    "all in quotes": '"JobID"|"State"|"ExitCode"\n"812"|"CANCELLED"|"0:0"\n"812.0"|"OUT_OF_MEMORY"|"0:125"\n',
    "cut off": "JobID|State|ExitCode|NodeList|End\n812|CANCELLED|0:0|gpu4|Unknown\n812.0|OUT_OF_MEMORY|0:125|gp",
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_sacct_layouts(table):
    records = facts(f"$ sacct -j 812 --format=JobID,State\n{table}", SlurmRecord)

    assert [(record.job_id, record.step, record.state, record.clean_exit) for record in records] == [
        ("812", None, "CANCELLED", True),
        ("812", "0", "OUT_OF_MEMORY", False),
    ]


def test_a_step_whose_name_is_cut_is_no_job():
    table = "JobID State\n12345678_123 FAILED\n12345678_12+ COMPLETED\n"

    assert [(r.job_id, bool(r.step)) for r in facts(table, SlurmRecord)] == [
        ("12345678_123", False),
        ("12345678_123", True),
    ]


def test_a_running_job_has_no_end_yet():
    text = """
        JobId=815 ArrayJobId=812 ArrayTaskId=3 JobName=train
           JobState=RUNNING Reason=None Dependency=(null)
           StartTime=2026-03-03T10:00:00 EndTime=2026-03-04T10:00:00 Deadline=N/A
           ReqNodeList=(null) ExcNodeList=gpu9
           NodeList=gpu[4-5]
    """
    (record,) = facts(text, SlurmRecord)

    assert (record.job_id, record.raw_id, record.hosts, record.reason) == ("812_3", "815", ("gpu4", "gpu5"), None)
    assert record.started
    assert record.at.time is None


@pytest.mark.parametrize(
    ("state", "down"), [("DOWN*", True), ("IDLE*", True), ("IDLE+POWERED_DOWN", False), ("MIXED+DRAIN", False)]
)
def test_node_states(state, down):
    assert facts(f"NodeName=gpu4 Arch=x86_64\n   State={state} ThreadsPerCore=2\n", SlurmNode)[0].down is down


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("gpu[08-10,12],login", "gpu08 gpu09 gpu10 gpu12 login"),
        ("r[1-2]-n[1-2]", "r1-n1 r1-n2 r2-n1 r2-n2"),
        ("gpu[08-10,+", ""),
        ("gpu-a100-0+", ""),
        ("None assigned", ""),
        ("(null)", ""),
        ("a[1-999999999]", ""),
    ],
)
def test_host_lists(text, hosts):
    assert expand_hosts(text) == tuple(hosts.split())
