"""Runs the command line with a cap on the memory and the CPU time of each of its processes."""

import json
import os
import resource
import subprocess
import sys

MEMORY_BYTES = 1 << 30


def run_capped(*arguments, cpu_s=30, factor=None, **options):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_s, cpu_s))

    variables = os.environ | {"RANKSCOPE_LIMIT_FACTOR": str(factor or ""), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "rankscope", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=variables, preexec_fn=cap, **options)
    assert done.returncode >= 0 and "Traceback" not in done.stderr, done.stderr
    assert "MemoryError" not in done.stdout + done.stderr
    return done


def diagnosed(folder, *arguments, **options):
    """The cause, and why each file failed that did."""
    done = run_capped("diagnose", folder, "--format", "json", *arguments, **options)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    return report["verdict"]["cause"], {
        its["file"]: its["reason"] for its in report["inputs"] if its["state"] == "failed"
    }
