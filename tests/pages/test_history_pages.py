"""The pages of a workload and a comparison, as text."""

import html
import re
import uuid
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankscope_report.deltas import PACE_METRICS, find_deltas, noise_band
from rankscope_report.pages.site import Site
from rankscope_report.pages.workload import workload_page
from rankscope_report.scaling import scale
from rankscope_schemas.history import BaselineHistory, Group, PastRun
from tests.paced import outcome, paced_job
from tests.server.calls import BROKEN, CHATTER, Api

_VALUES = st.floats(1e-3, 1e6)


@pytest.fixture
def api(server_url):
    with Api(server_url) as client:
        yield client


def text_of(document):
    return " ".join(
        html.unescape(re.sub("<[^>]*>", " ", document[document.index("<main") :].split("</main>")[0])).split()
    )


def offline_page(*outcomes):
    now, group = datetime.now(UTC), Group(workload="llama", gpus=8, simulated=False)
    runs = [PastRun(**dict(one), name=None, started_at=now, submitted_at=now, standing="counted") for one in outcomes]
    history = BaselineHistory(**dict(group), summary="", history=[run for run in runs if run.gpus == 8], groups=[group])
    return workload_page(history, scale(runs), Site())


@settings(max_examples=50, deadline=None)
@given(st.sampled_from(PACE_METRICS), _VALUES, st.lists(_VALUES, max_size=10))
def test_the_band_ends_where_a_delta_stops_reading_same(metric, usual, values):
    baseline, past = {metric: usual}, [outcome(**{metric: value}) for value in values]

    def is_same(value):
        return find_deltas(baseline, {metric: value}, past)[0].status == "same"

    least, greatest = noise_band(metric, baseline, past)
    nudge = greatest * 1e-9
    assert (is_same(least + nudge), is_same(greatest - nudge), is_same(greatest + nudge)) == (True, True, False)
    assert least == 0 or not is_same(least - nudge)


@pytest.mark.parametrize(
    ("outcomes", "said"),
    [
        ([outcome(2)], "there are only those on 8 GPUs"),
        ([outcome(2), outcome(2, gpus=16)], "Scaling needs tokens or samples a second"),
        ([outcome(), outcome()], "No run here has a step time or a throughput"),
        ([outcome(tokens_per_s=0), outcome(tokens_per_s=0)], "there are only those on 8 GPUs"),
    ],
)
def test_with_too_little_for_a_curve_the_page_says_what_is_missing(outcomes, said):
    document = offline_page(*outcomes)
    assert said in text_of(document)
    assert '<figure class="chart"' not in document


def test_each_run_is_marked_as_its_deltas_have_it_however_few_are_listed(api):
    workload = uuid.uuid4().hex
    steps_s = [2, 2.02, 1.98, 2.6, 2.01, 1.6]
    ids = [api.diagnosed(paced_job(step_s, day=day), workload=workload)["id"] for day, step_s in enumerate(steps_s, 1)]

    def statuses():
        text = text_of(api.get(f"/workloads/{workload}", params={"limit": 3}).text)
        assert ("The latest 3 runs" in text, "Show older runs too" in text) == (True, True)
        shown = [re.findall(f"{run_id} (\\w+)", text)[-1] for run_id in ids[3:]]
        assert shown == [api.deltas(run_id)["status"] for run_id in ids[3:]]
        return shown

    assert statuses() == ["worse", "same", "better"]
    slow = api.diagnosed(paced_job(2.6, day=1), workload=workload)["id"]
    api.put(f"/api/baselines/{workload}", json={"run_id": slow}).raise_for_status()
    assert statuses() == ["same", "better", "better"]


def test_a_comparison_says_which_runs_it_leaves_out(api):
    good, vague = api.diagnosed(paced_job(2))["id"], api.diagnosed(CHATTER)["id"]
    broken = api.upload(BROKEN).json()["id"]
    text = text_of(api.get("/compare", params={"runs": [f"nothing,{good},{good}", broken, vague, "\0"]}).text)
    assert "2 runs compared" in text
    assert "There is no run nothing" in text
    assert f"{broken} could not be diagnosed" in text
    assert "not compared No step time or throughput was measured on both sides." in text


@pytest.mark.parametrize(
    ("address", "status", "said"),
    [
        ("/workloads/none-such", 404, "none-such"),
        ("/nodes/none-such", 404, "there is no node"),
        ("/nodes?state=lost", 422, "state"),
        (f"/compare?runs={','.join(map(str, range(21)))}", 422, "at most 20"),
    ],
)
def test_a_bad_address_is_explained(api, address, status, said):
    response = api.get(address)
    assert (response.status_code, said in response.text.lower()) == (status, True)
