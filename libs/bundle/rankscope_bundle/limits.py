"""How much input is read. Each limit is well above a job of 16,384 ranks, and bounds what a hostile file costs."""

import os
from dataclasses import dataclass

from rankscope_bundle.errors import InputError

FACTOR_VARIABLE = "RANKSCOPE_LIMIT_FACTOR"
_MIB = 1 << 20


class LimitError(InputError):
    """The input is beyond a limit. It may be sound."""


@dataclass(frozen=True, slots=True)
class Limit:
    usual: int
    problem: str  # with a place for the limit, in its `unit`
    remedy: str
    unit: int = 1
    raised_by: int = 2  # what a refusal suggests

    @property
    def most(self) -> int:
        return int(self.usual * factor())

    def refusal(self) -> LimitError:
        problem = self.problem.format(f"{self.most / self.unit:,.10g}")
        raised = self.raised_by * factor()
        return LimitError(f"{problem}: {self.remedy}, or raise the limits with {FACTOR_VARIABLE}={raised:g}")

    def check(self, amount: int) -> None:
        if amount > self.most:
            raise self.refusal()


def factor() -> float:
    """What every `Limit` is multiplied by. Worker processes inherit it."""
    text = os.environ.get(FACTOR_VARIABLE) or "1"
    try:
        if 0 < float(text) <= 1e6:
            return float(text)
    except ValueError:
        pass
    raise InputError(f"{FACTOR_VARIABLE} must be a number above 0 and up to a million, not {text!r}")


# One request to a server. A run can take any number of requests.
UPLOAD_BYTES = 50 * 10**9
UPLOAD_FILES = 200_000

# Logs of the largest jobs reach tens of gigabytes.
UNPACKED_BYTES = Limit(200 * 10**9, "it unpacks to more than {} GB", "leave out what is not evidence", 10**9)
# Eighteen for each rank. A folder or a link in an archive counts, and so does the length of a name or a header.
FILES = Limit(300_000, "it holds more than {} files and folders", "give only this job's files")
# A large job has 100,000, since repeats are folded. Each takes about a kilobyte.
FACTS = Limit(1_000_000, "it states more than {} different facts", "give only the part around the failure")
# Those three are for one file or archive. A diagnosis has twice as much, so a refused one leaves enough for the rest.
SHARES = 2

# A flood of a few messages shrinks 1,000 times. One identical line shrinks 6,700 times with xz and 11,000
# with zstd, as a bomb does, and a run of one byte 33,000. The factor that is suggested lets those in.
RATIO = Limit(
    4000, "it unpacks to more than {} times its size, as a compression bomb does", "unpack it yourself", raised_by=10
)
# Deflate, in gzip and zip, reaches 1,030 on a run of one byte, and stays under 700 on whatever repeats a word or more.
DEFLATE_RATIO = Limit(800, RATIO.problem, RATIO.remedy, raised_by=RATIO.raised_by)
# What all files of a diagnosis together may unpack to beyond those ratios. Real logs exceed them: a warning that is
# printed in a loop, or the hole that a crash leaves. More would make each refusal take over a few seconds.
SPARE_BYTES = 512 * _MIB
# An archive with more files beyond those ratios is given up. It may hold millions, and each takes time to refuse.
BOMBS = 256

# A .tar.gz is two layers. This stops an archive that contains itself.
LAYERS = 12
# The memory that a decompressor is asked for. `xz -9` needs 64 MiB, and `zstd --ultra -22` or `--long` 128.
WINDOW_BYTES = Limit(128 * _MIB, "it needs more than {} MiB of memory to unpack", "unpack it yourself", _MIB)
# All the headers of one file in a tar archive. A path takes 4 kB at most, and a hole in a sparse file 24 bytes.
TAR_HEADER_BYTES = Limit(_MIB, "a file's header in it is larger than {} MiB", "unpack it yourself", _MIB)
# A zip archive's list of files, which is held in memory: 200 bytes for each of the most files.
ZIP_LIST_BYTES = Limit(60 * _MIB, "its list of files is larger than {} MiB", "give only this job's files", _MIB)

# Kubernetes' API prints a list of 2,000 pods as one line of about 20 MB. A progress bar's redraws are lines.
LINE_BYTES = Limit(32 * _MIB, "a line is longer than {} MiB, and was left out", "break it into lines", _MIB)
# What is parsed whole. A flight recorder dump of the default 2,000 entries is about 1 MiB.
DOCUMENT_BYTES = Limit(128 * _MIB, "it is larger than {} MiB", "record fewer entries", _MIB)
# Of such a document. An empty list is a byte or two there, and 56 or more in memory.
DOCUMENT_VALUES = Limit(4_000_000, "a document holds more than {} values", "split it")
# One Kubernetes object, in JSON or YAML. The cluster stores none above 1.5 MiB, and they nest about 20 deep.
OBJECT_BYTES = Limit(8 * _MIB, "a Kubernetes object is larger than {} MiB", "leave it out", _MIB)
OBJECT_VALUES = Limit(500_000, "a Kubernetes object holds more than {} values", "leave it out")
DOCUMENT_DEPTH = 100
