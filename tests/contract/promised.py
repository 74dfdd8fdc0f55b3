"""The names that users' scripts depend on. One may be added here, and none changed or removed."""

_SIMULATION = "--scenario --gpus --nodes --seed --cluster --set --markdown --out"

FLAGS = {
    "diagnose": "--format",
    "serve": "--host --port --data --no-auth",
    "submit": "--name --workload --wait",
    "runs": "",
    "nodes": "",
    "events": "--follow",
    "baseline": "",
    "compare": "",
    "simulate": _SIMULATION,
    "plan": _SIMULATION,
    "agents": _SIMULATION,
    "explain": "",
    "inspect": "",
    "collect": "--out",
    "rdma env": "--sysfs",
    "rdma bandwidth server": "",
    "rdma bandwidth client": "",
    "rdma bandwidth pair": "",
    "probe serve": "--host --port",
    "probe run": "--nodes",
    "launch": "",
    "export": "",
    "replay": "",
}
# With every kind of argument and every choice.
COMMAND_LINES = [
    *(f"diagnose a.log logs/ a.tgz - --format {form}" for form in ("text", "json", "markdown", "html")),
    *(f"serve {role}" for role in ("", "ingest", "diagnose", "advisor", "api", "guardian")),
    *(f"{command} a.log logs/" for command in ("submit", "plan", "agents", "inspect", "compare")),
    "simulate --scenario healthy --set a=1 --set b=2",
    "explain gpu_lost",
    "collect --out a.tgz",
    "collect --out a.tgz -- torchrun --out b train.py",
    "export site/",
]
# They print no result: two listen, and one's stdout is its command's.
WITHOUT_A_RESULT = {"serve", "probe serve", "collect"}
# Each flag that a variable can stand for. RANKSCOPE_TOKEN has none, since `ps` would show it.
VARIABLES = {"--nats-url": "RANKSCOPE_NATS_URL", "--database-url": "RANKSCOPE_DATABASE_URL", "--url": "RANKSCOPE_URL"}

# With their query parameters and headers.
ROUTES = {
    "POST /api/runs": "wait Idempotency-Key",
    "POST /api/runs/{id}/evidence": "",
    "DELETE /api/runs/{id}": "",
    "GET /api/runs": "limit cursor workload cause host job_id since",
    "GET /api/runs/{id}": "",
    "GET /api/runs/{id}/playbook": "",
    "GET /api/runs/{id}/agents": "",
    "GET /api/runs/{id}/report": "format",
    "GET /api/runs/{id}/events": "",
    "GET /api/runs/{id}/deltas": "",
    "GET /api/baselines/{workload}": "",
    "PUT /api/baselines/{workload}": "",
    "GET /api/agents": "",
    "GET /api/causes": "",
    "GET /api/compare": "",
    "GET /api/scaling/{workload}": "",
    "GET /api/nodes": "",
    "GET /api/events": "Last-Event-ID",
    "GET /healthz": "",
    "GET /readyz": "",
}
PAGES = ["/", "/runs/{id}", "/docs"]

# The keys of each object of a report, by its path. A list stands for each of its items.
REPORT = {
    "": "verdict findings inputs metrics health playbook council",
    "verdict": "cause confidence summary culprits evidence",
    "verdict.culprits": "rank host gpu nic pod",
    "verdict.evidence": "file line text",
    "findings": "severity role",
    "inputs": "file state formats",
    "metrics": "step_time_s tokens_per_s scaling_efficiency",
    "health": "score risk_factors targets next_actions",
    "playbook": "priority owner title command success_metric validation guardrail rollback",
    "council": "role advice because",
}
RUN = REPORT | {"": f"{REPORT['']} id name workload labels revision status"}
DELTAS = {"": "baseline deltas", "deltas": "metric baseline value change status"}


def missing_keys(document, shape):
    """An empty list counts as missing, since it shows no key."""
    missing = []
    for path, keys in shape.items():
        part = document
        for step in filter(None, path.split(".")):
            part = part[step]
        for one in (part or [{}]) if isinstance(part, list) else [part]:
            missing += [f"{path}.{key}" for key in keys.split() if key not in one]
    return missing
