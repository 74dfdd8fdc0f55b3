"""What a file does not say proves little, if the file was not read to its end."""

import gzip

import rankscope
from tests.bundle.packing import write

INIT = (
    "node0{rank}:52:52 [0] NCCL INFO ncclCommInitRankConfig comm 0x5612a19380 rank {rank} nranks 4 cudaDev 0 nvmlDev 0 "
    "busId 4c000 commId 0x3f91c07be2d5a814 - Init COMPLETE\n"
)
TIMEOUT = (
    "[rank{rank}]:[E512 14:13:19.114978665 ProcessGroupNCCL.cpp:632] [Rank {rank}] Watchdog caught collective operation "
    "timeout: WorkNCCL(SeqNum=48531, OpType=ALLREDUCE, NumelIn=8, NumelOut=8, Timeout(ms)=600000) ran for 600018 "
    "milliseconds before timing out.\n"
)
CHATTER = "".join(f"shard {number}\n" for number in range(2000))


def log_of(rank, end=TIMEOUT):
    return gzip.compress((INIT + CHATTER + end).format(rank=rank).encode())


def verdict_with(folder, log_of_rank_2, **others):
    logs = {f"rank{rank}.log.gz": log_of(rank) for rank in (0, 1, 3)}
    return rankscope.diagnose(write(folder, logs | {"rank2.log.gz": log_of_rank_2} | others)).verdict


def test_a_rank_whose_log_is_cut_off_is_not_known_to_be_silent(tmp_path):
    verdict = verdict_with(tmp_path, log_of(2)[:-1000])
    assert verdict.confidence == "low" and "though rank2.log.gz could not be read whole" in verdict.summary


def test_another_file_that_is_cut_off_casts_no_doubt(tmp_path):
    verdict = verdict_with(tmp_path, log_of(2, end=""), notes=gzip.compress(CHATTER.encode())[:-1000])
    assert (verdict.cause, verdict.confidence, verdict.culprits[0].rank) == ("rank_stalled", "medium", 2)
