"""The dashboard's routes. They only read: whatever changes something goes through `/api`."""

from rankscope_api.pages import assets, run

ROUTERS = [
    assets.router,
    run.router,
]
