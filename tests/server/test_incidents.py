"""The council, the catalog and incident reports, over HTTP."""

from rankscope_schemas.causes import Cause


def stored_report(api, run):
    [issued] = [event for event in api.events_of(run["id"]) if event["type"] == "advice.issued"]
    return issued["data"]["incident_report"]


def test_the_catalog_is_served(api):
    assert {cause["id"] for cause in api.get("/api/causes").json()["causes"]} == set(Cause)
    assert api.get("/api/runs/none/agents").status_code == 404


def test_a_report_is_stored_unless_the_run_is_healthy_and_is_served_with_todays_deltas(api, unique):
    slow = api.simulated("dataloader_bottleneck", unique, gpus=1)
    path = f"/api/runs/{slow['id']}"
    assert api.get(f"{path}/agents").json() == {"council": slow["council"]}
    roles = [agent["role"] for agent in api.get("/api/agents").json()["agents"]]
    assert [opinion["role"] for opinion in slow["council"]] == roles != []
    assert api.get(f"{path}/report").text == stored_report(api, slow)

    healthy = api.simulated("healthy", unique, gpus=1)
    assert stored_report(api, healthy) is None
    assert api.get(f"/api/runs/{healthy['id']}/report").text.startswith("# `healthy`")

    api.put(f"/api/baselines/{unique}", json={"run_id": healthy["id"]}).raise_for_status()
    deltas = api.get(f"{path}/report").text.partition("\n## Deltas\n")[2].partition("\n## ")[0]
    assert "| step time |" in deltas
    assert "## Deltas" not in stored_report(api, slow)
