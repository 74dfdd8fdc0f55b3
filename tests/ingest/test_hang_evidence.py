import json
import pickle

import pytest

from rankscope_schemas.facts.hangs import Stack
from rankscope_schemas.facts.job import CollectiveTimeout
from tests.dumps import dump
from tests.reading import facts, observed

DUMP = dump("0:barrier", "0:all_reduce?", groups={"0": range(4096)})
PRETTY = json.dumps(DUMP, indent=2).replace("\n", "\r\n")
HEAD = b"\x80\x02}(X\x09\x00\x00\x00pg_config"
TEXT = b"X\x01\x00\x00\x00a"


@pytest.mark.parametrize(
    "content",
    [pickle.dumps(DUMP, 2), pickle.dumps(DUMP, 5), PRETTY.encode("utf-8-sig"), PRETTY.encode("utf-16")],
    ids=["pickle 2", "pickle 5", "BOM", "UTF-16"],
)
def test_dump_is_summarised(content):
    [record] = observed(content, "trace_rank_7.out").facts

    assert (record.origin.rank, record.world_size, record.groups[0].members) == (7, 4096, ((0, 4096, 1),))
    assert (record.oldest_unfinished.sequence, record.oldest_unfinished.call.frame) == (2, "/app/train.py:40 in step")


def test_names_in_a_dump_are_masked():
    text = json.dumps(DUMP).replace("all_reduce", "all_reduce s3://me:hunter2@bucket")
    text = text.replace("undefined", "HF_TOKEN=hunter2")
    [record] = observed(text.encode(), "trace_rank_7.json").facts

    assert "hunter2" not in repr(record)


@pytest.mark.parametrize(
    "rest",
    [
        b"cos\ngetcwd\n)Ru.",
        b"}r\xff\xff\xff\x7fu.",
        b"X\xff\xff\xff\x7fu.",
        b"}K\x01" + b"\x85" * 500_000 + b"Nsu.",
        b"}(K",
        b"}(" + TEXT + (TEXT + b"\x86") * 3 + b"Nuu.",
        b"}(" + TEXT + b"q\x01h\x01\x86h\x01\x86Nuu.",
        TEXT + TEXT + b"\x86(uq\x01Nh\x01h\x01\x86u.",
    ],
    ids=[
        "global",
        "huge memo",
        "huge string",
        "deep tuple as a key",
        "cut off",
        "pairs",
        "pair of a memo",
        "tuple memo",
    ],
)
def test_hostile_pickle_is_a_failed_input(rest):
    with pytest.raises(Exception, match="damaged or is not plain data"):
        observed(HEAD + rest, "trace_0")


def test_other_pickle_is_unrecognised():
    assert observed(pickle.dumps({"version": 1, "entries": [1]}), "state_0").inputs[0].state == "unrecognised"


@pytest.mark.parametrize("sort_keys", [False, True])
def test_py_spy_json_gives_each_process_its_threads(sort_keys):
    frames = [{"name": "load", "filename": "/app/data.py", "short_filename": "data.py", "line": 12}] * 40
    threads = [{"pid": 7, "thread_id": 1, "thread_name": "MainThread", "owns_gil": False, "frames": frames}]

    [stack] = facts(json.dumps(threads, indent=2, sort_keys=sort_keys), Stack)

    assert (stack.origin.pid, str(stack.threads[0].frames[0])) == (7, "/app/data.py:12 in load")


def test_stack_of_a_crash_is_not_that_of_a_hang():
    stack = 'Current thread 0x00007f3a (most recent call first):\n  File "/app/train.py", line 9 in <module>\n'

    assert [len(facts(lead + stack, Stack)) for lead in ("", "Fatal Python error: Aborted\n\n")] == [1, 0]


def test_wrapped_timeout_keeps_its_work():
    text = "[Rank 1] Watchdog caught collective operation timeout: \nWorkNCCL(SeqNum=8, OpType=REDUCE, NumelIn=1, NumelOut=1)\n"

    assert [(timeout.sequence, timeout.operation) for timeout in facts(text, CollectiveTimeout)] == [(8, "REDUCE")]
