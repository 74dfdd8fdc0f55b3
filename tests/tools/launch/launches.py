"""Runs `launch` as a user does."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from typer.testing import CliRunner

from rankscope.cli import app
from tests.servers import PATIENCE_S

LAUNCH = (sys.executable, "-m", "rankscope", "launch")
TRAIN = Path(__file__).with_name("train.py")
ODD_WORDS = ["$(touch made)", "`touch made`", "a b'c\"d", "$HOME", "$$", "$$(HOME)", "two\n#SBATCH --hold", "", "1e3"]


def here(*arguments):
    """In this process, which is quicker, for what starts no local job."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def refusal(*arguments):
    done = here("launch", *arguments)
    assert (done.exit_code, done.stdout) == (2, ""), done.output
    return done.stderr


@contextmanager
def started(*arguments):
    command = [*LAUNCH, "--format=json", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def result_of(process):
    stdout, stderr = process.communicate(timeout=2 * PATIENCE_S)
    assert stdout, stderr
    return json.loads(stdout) | {"exit_code": process.returncode, "stderr": stderr}


def launched(*arguments):
    with started(*arguments) as process:
        return result_of(process)


def record_in(folder):
    return json.loads(Path(folder, "launch.json").read_text())
