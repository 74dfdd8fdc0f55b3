"""The dashboard's routes. They only read: whatever changes something goes through `/api`."""

from rankscope_api.pages import assets, compare, nodes, run, runs, workload

ROUTERS = [
    assets.router,
    run.router,
    runs.router,
    workload.router,
    compare.router,
    nodes.router,
]
