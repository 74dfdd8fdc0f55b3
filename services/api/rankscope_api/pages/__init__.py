"""The dashboard's routes. They only read: whatever changes something goes through `/api`."""

from rankscope_api.pages import assets, compare, docs, file, nodes, run, runs, sign_in, slashes, workload

ROUTERS = [
    assets.router,
    run.router,
    runs.router,
    workload.router,
    compare.router,
    nodes.router,
    file.router,
    docs.router,
    sign_in.router,
    slashes.router,  # last, since it takes any path
]
