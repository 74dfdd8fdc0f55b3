"""Secrets, and a failed job that has them wherever they are likely to be carried along.

They are put together here, so that no scanner takes this file for a leak.
"""

import json
import pickle
import re

import yaml

from tests.dumps import dump
from tests.ingest.seeds import SAMPLES
from tests.server.calls import JOB

BODY = "Zq7" * 12
_TRACE = re.compile(rb"(?i)zq7zq7|0a70a70a70a7")  # a few characters of any of them
TOKEN, URL = f"hf_{BODY}", f"postgresql://trainer:{BODY}@db/runs"
KEY = [f"-----BEGIN RSA {'PRIVATE'} KEY-----", *[(BODY * 2)[:64]] * 3, "Zq7Zq7Zq7Q==", "-----END RSA PRIVATE KEY-----"]
SECRETS = [
    *(prefix + BODY for prefix in ("hf_", "ghp_", "github_pat_", "glpat-", "sk-", "sk-proj-", "xoxb-", "wandb_v1_")),
    f"AKIA{BODY.upper()[:16]}",
    f"AIza{BODY[:35]}",
    f"AWS_SECRET_ACCESS_KEY={BODY}/+Zq",
    f"WANDB_API_KEY={'0a7' * 13}0",
    f"wandb login {'0a7' * 13}0",
    f"OPENAI_KEY={BODY}",
    f"eyJ{BODY}.eyJ{BODY}.{BODY}",
    f"Authorization: Bearer {BODY}",
    f"Authorization: Basic {BODY}==",
    URL,
    f"https://hooks.slack.com/services/T0/B0/{BODY}",
    f"--password {BODY}",
    f"['train.py', '--api-key', '{BODY}']",
    f"['curl', '-u', 'me:{BODY}']",
    f"docker login -u me -p {BODY}",
    f"sshpass -p {BODY} ssh",
    json.dumps({"client_secret": BODY}),
    json.dumps({"auth": BODY}),
    f"db_password: {BODY}",
    repr("\n".join(KEY)),
]


def leaks(places):
    """Of pairs of a name and a text, those that hold a piece of a secret, with what is around it."""
    texts = ((where, text if isinstance(text, bytes) else text.encode(errors="replace")) for where, text in places)
    found = ((where, text, _TRACE.search(text)) for where, text in texts)
    return [(where, text[max(hit.start() - 100, 0) : hit.end() + 20]) for where, text, hit in found if hit]


def at_every_edge(longest):
    """Texts in which a cut at that many characters, from either end, goes through a secret."""
    return [text for rest in ("x" * (longest - 16), "x" * (longest - 36)) for text in _around(rest)]


def _around(rest):
    return [f"{rest} {TOKEN}", f"{rest} {URL}", f"{TOKEN} {rest}", f"{URL} {rest}"]


def job():
    """The example's lost GPU, and much besides."""
    files = {name: text.decode() for name, text in JOB.items()}
    files["node07/dmesg.txt"] = files["node07/dmesg.txt"].replace("the bus.", f"the bus. {TOKEN} {URL}")
    files[f"node06/dmesg-{TOKEN}.txt"] = files.pop("node06/dmesg.txt")
    files |= {f"errors/{number}.log": _raising(text) for number, text in enumerate([*SECRETS, *at_every_edge(380)])}
    files |= {"key.log": _raising("\n".join(["cannot load", *KEY])), "id_rsa": "\n".join(KEY)}
    files |= _settings() | _kubernetes() | _dumps() | _damaged()
    return {name: text if isinstance(text, bytes) else text.encode() for name, text in files.items()}


def _raising(message):
    return f'Traceback (most recent call last):\n  File "/app/train.py", line 4, in main\n    log_in("{TOKEN}")\nValueError: {message}\n'


def _settings():
    command = f"python train.py --hf-token {BODY} --db {URL}"
    variables = {"SLURM_JOB_ID": "7310", "NCCL_PLUGIN_TOKEN": BODY, "NCCL_DEBUG_FILE": URL, "HF_TOKEN": BODY}
    sample = (SAMPLES / "manifest.json").read_text()
    manifest = json.loads(sample.replace("03-28T16:00", "05-12T14:00").replace("03-28T16:19", "05-12T14:13"))
    manifest |= {"host": "node07", "command": manifest["command"] | {"line": command}, "variables": variables}
    return {
        "nccl.log": "".join(
            f"node07:52312:52404 [2] NCCL INFO {name} set by environment to {value}\n"
            for name, value in variables.items()
        ),
        "env.txt": "".join(f'{name}={value}\ndeclare -x {name}="{value}"\n' for name, value in variables.items()),
        "config.yaml": f"password: |\n  {BODY}\nargs:\n- --api-key\n- {BODY}\nurl: {URL}\n",
        ".netrc": f"machine api.wandb.ai\n  login user\n  password {BODY}\n",
        "node07/manifest.json": json.dumps(manifest, indent=2),
        "sacct.txt": "JobID|JobName|State|ExitCode|NodeList|SubmitLine\n"
        f"7310|{TOKEN}|FAILED|1:0|node[06-07]|sbatch --export=ALL,HF_TOKEN={BODY} --wrap {command}\n",
        "hostfile.json": json.dumps(
            [{"ssh": f"ssh://me:{BODY}@mac{n}", "ips": [], "rdma": [None, TOKEN]} for n in (1, 2)]
        ),
        "node07/metrics.txt": f'DCGM_FI_DEV_XID_ERRORS{{gpu="2",Hostname="node07",pod="{TOKEN}",err_msg="{URL}"}} 79\n',
    }


def _kubernetes():
    ended = {"exitCode": 1, "reason": "Error", "message": "\n".join([f"cannot reach {URL}", *KEY])}
    container = {"name": "main", "args": ["--password", BODY], "env": [{"name": "HF_TOKEN", "value": BODY}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "train-0", "namespace": "ml"}}
    pod["metadata"]["annotations"] = {"applied": json.dumps(container)}
    pod["spec"] = {"nodeName": "node06", "containers": [container]}
    pod["status"] = {"phase": "Failed", "containerStatuses": [{"name": "main", "state": {"terminated": ended}}]}
    event = {"apiVersion": "v1", "kind": "Event", "type": "Warning", "reason": "Failed"}
    event |= {"involvedObject": {"kind": "Pod", "name": "train-0"}, "message": f"Failed to pull image {URL}: 401"}
    listed = {"apiVersion": "v1", "items": [pod, event], "kind": "List"}
    return {
        "pods.json": json.dumps(listed, indent=4),
        "pods-in-a-line.json": json.dumps(listed),
        "pods.yaml": yaml.dump(listed, Dumper=_Kubectl),
    }


class _Kubectl(yaml.SafeDumper):
    def represent_scalar(self, tag, value, style=None):
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _dumps():
    names, recorded = [TOKEN, *at_every_edge(200)], dump("0:all_reduce", "0:all_gather?", groups={"0": range(8)})
    recorded["pg_config"]["0"]["desc"] = URL
    recorded["entries"][-1]["frames"] = [{"name": name, "filename": f"/{name}.py", "line": 4} for name in names]
    frames = [{"name": name, "filename": f"/{name}.py", "short_filename": f"{name}.py", "line": 4} for name in names]
    thread = {"pid": 52312, "thread_id": 1, "thread_name": TOKEN, "os_thread_id": 52312, "active": True}
    return {
        "nccl_trace_rank_0": pickle.dumps(recorded, protocol=2),
        "nccl_trace_rank_1.json": json.dumps(recorded),
        "node07/py-spy.json": json.dumps([thread | {"owns_gil": False, "frames": frames}], indent=2),
        "node07/py-spy.txt": f"Process 52312: python train.py --password {BODY}\nPython v3.11.2 (/usr/bin/python3)\n\n"
        f'Thread 52312 (idle): "MainThread"\n    main (train.py:4)\n        Locals:\n            token: "{BODY}"\n',
    }


def _damaged():
    whole = pickle.dumps(dump("0:all_reduce", groups={"0": range(8)}), protocol=2)
    recorded = [dump("0:all_reduce", groups={"0": range(8)}) for _ in at_every_edge(45)]
    for one, text in zip(recorded, at_every_edge(45), strict=True):
        one["entries"][0]["collective_seq_id"] = text
    return {
        f"damaged/{TOKEN}.tgz": b"\x1f\x8b\x08\x00 this is not gzip",
        "damaged/nccl_trace_rank_2": whole[:-3] + f"c{TOKEN}\n{URL}\n.".encode(),
        **{f"damaged/{n}/nccl_trace_rank_3.json": json.dumps(one) for n, one in enumerate(recorded)},
    }
