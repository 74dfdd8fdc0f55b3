"""Files as people really keep them give the same verdict."""

import json
import re
from datetime import UTC, datetime

import pytest

import rankscope
from tests.drills import a_third_of
from tests.labelled import CASES, culprit_label


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.removesuffix("\n").split("\n")).encode()


def torn(text):
    """Every rank's last line lacks its newline, so the next rank's first follows on."""
    return re.sub(r"(\[rank(\d+)\]:.*)\n(?=\[rank(?!\2\])\d+\]:)", r"\1", text).encode()


ANY_FILE = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "latin-1": lambda text: "# café, 85 °C\n".encode("latin-1") + text.encode(),
    "colours": each_line(lambda line: f"\x1b[1;31m{line}\x1b[0m"),
    "prompt": lambda text: f"ops@login:~$ cat evidence\n{text}ops@login:~$ ".encode(),
    "no final newline": lambda text: text.rstrip("\n").encode(),
}
OF_A_TERMINAL = ("colours", "prompt", "latin-1")
STAMP = "2026-03-03T10:00:00.123456789Z"
JOB_OUTPUT = {
    "progress bars": each_line(lambda line: f"Loading:  10%|#  | 1/10\rLoading:  20%|## | 2/10\r{line}"),
    "torn lines": torn,
    "cut off": lambda text: f"{text}[rank0]:[W303 10:2".encode(),
    "kubectl": each_line(lambda line: f"[pod/train-0/main] {STAMP} {line}"),
    "cri": each_line(lambda line: f"{STAMP} stderr F {line}"),
    "docker": each_line(
        lambda line: (
            json.dumps({"log": line + "\n", "stream": "stderr", "time": STAMP})
            .replace(">", "\\u003e")
            .replace("<", "\\u003c")
        )
    ),
}
FORMS = [*ANY_FILE, *JOB_OUTPUT]
# These put one time, and one pod, on every line, so they suit cases in which neither decides.
RESTAMPED = ("kubectl", "cri", "docker")


def is_job_output(name):
    return bool(re.search(r"(?:train|stderr|slurm-\d+|gpu\d)\.(?:log|out)$", name))


def answer(folder):
    verdict = rankscope.diagnose(folder).verdict
    return verdict.cause, re.sub(r" ?pod=train-0$", "", culprit_label(verdict)) or "none"


AS_WRITTEN = {}  # each case's answer, worked out once for all forms


def differences(tmp_path, cases, rewrite):
    found = {}
    for number, case in enumerate(cases):
        folder = case.write(tmp_path / str(number))
        if case.id not in AS_WRITTEN:
            AS_WRITTEN[case.id] = answer(folder)
        rewrite(folder, case.files)
        if answer(folder) != AS_WRITTEN[case.id]:
            found[case.id] = answer(folder)
    assert len(cases) >= 10
    return found


@pytest.mark.parametrize("form", FORMS)
def test_saved_another_way(form, tmp_path):
    def rewrite(folder, files):
        for name, text in files.items():
            change = ANY_FILE.get(form) or (JOB_OUTPUT[form] if is_job_output(name) else str.encode)
            is_dump = '"pg_config"' in text or '"ssh"' in text  # written to a file, never to a terminal
            is_spared = (is_dump and form == "colours") or ('"traceEvents"' in text and form in OF_A_TERMINAL)
            (folder / name).write_bytes(text.encode() if is_spared else change(text))

    cases = [
        case
        for case in CASES
        if form not in RESTAMPED or not re.search(r"\d\d:\d\d:\d\d", "".join(case.files.values()))
    ]
    assert differences(tmp_path, a_third_of(cases, FORMS.index(form)), rewrite) == {}


def test_two_copies_of_each_file(tmp_path):
    def rewrite(folder, files):
        for name, text in files.items():
            (folder / f"{name}.bak").write_text(text)

    assert differences(tmp_path, a_third_of(CASES), rewrite) == {}


def test_rotated_between_two_messages(tmp_path):
    def rewrite(folder, files):
        for name, text in files.items():
            cuts = [
                found.start()
                for found in re.finditer(
                    r"^(?:2026-03-03 .* step 1?[08]|(?:\[rank\d\]: )?Traceback)", text, re.MULTILINE
                )
            ]
            if is_job_output(name) and cuts:
                (folder / f"{name}.1").write_text(text[: cuts[len(cuts) // 2]])
                (folder / name).write_text(text[cuts[len(cuts) // 2] :])

    assert differences(tmp_path, a_third_of(CASES), rewrite) == {}


def test_kernel_log_from_the_journal_as_json(tmp_path):
    def record(found, host):
        seconds = datetime.strptime(found[1], "%a %b %d %H:%M:%S %Y").replace(tzinfo=UTC).timestamp()
        return json.dumps(
            {
                "__REALTIME_TIMESTAMP": str(int(seconds * 1e6)),
                "_TRANSPORT": "kernel",
                "_HOSTNAME": host,
                "MESSAGE": found[2],
            }
        )

    def rewrite(folder, files):
        for name, text in files.items():
            if found := re.fullmatch(r"(\w+)/dmesg\.txt", name):
                (folder / name).unlink()
                journal = re.sub(
                    r"^\[(\w{3} \w{3} [^\]]+)\] (.*)",
                    lambda line, host=found[1]: record(line, host),
                    text,
                    flags=re.MULTILINE,
                )
                (folder / f"journal{len(list(folder.glob('journal*')))}.json").write_text(journal)

    cases = [
        case
        for case in CASES
        if any(name.endswith("/dmesg.txt") and text.startswith("[T") for name, text in case.files.items())
    ]
    assert differences(tmp_path, cases, rewrite) == {}
