"""What each release stored must open, whole. If one of these fails, mend the code, and never the stored files."""

import pytest

from rankscope.replaying.replay import replay
from tests.replay.answers import answers_at
from tests.replay.conftest import anyio_backend, cluster, embedded, site  # noqa: F401 - fixtures
from tests.replay.in_process import client_of, opened, serving
from tests.server.calls import CHATTER
from tests.stored import write
from tests.stored.releases import FOLDER, RELEASES, load_logs, recorded, unpack
from tests.stored.surface import from_text, surface

each_release = pytest.mark.parametrize("release", RELEASES)


def losses(then, now, place=""):
    """Keys may be added."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then:
            yield from losses(then[key], now[key], f"{place}.{key}") if key in now else [f"{place}.{key} is gone"]
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from losses(*pair, f"{place}[{index}]")
    elif then != now:
        yield f"{place} was {then!r:.200}, and is {now!r:.200}"


async def losses_of(stores, expected):
    now = await answers_at(client_of(stores), expected)
    return list(losses(expected, {at: [status, expected[at][1] and body] for at, (status, body) in now.items()}))


@each_release
@pytest.mark.anyio
async def test_its_data_folder_gives_every_answer_and_carries_on(release, embedded):  # noqa: F811
    unpack(release, embedded.storage.folder)
    runs, expected = recorded(release)
    async with opened(embedded.storage) as stores:
        assert await losses_of(stores, expected) == []
        async with serving(stores) as server:
            revision = (await server.run(runs["in blobs"]))["revision"]
            await server.upload(CHATTER, to=runs["in blobs"])  # for which its stored facts are read
            revised, pending = await server.run(runs["in blobs"]), await server.run(runs["pending"])
    assert (revised["status"], revised["revision"], revised["cause"]) == ("done", revision + 1, "gpu_lost")
    assert (pending["status"], pending["cause"]) == ("done", "gpu_lost")


@each_release
@pytest.mark.anyio
async def test_its_log_replays_to_the_same_answers(release, site):  # noqa: F811
    expected = {address: answer for address, answer in recorded(release)[1].items() if answer[1]}
    for _, body in expected.values():
        for node in (one for one in body.get("items", [body]) if one.get("hold")):
            del node["reason"]  # the guardian adds its outlook once it runs
    async with opened(site.storage) as stores:
        await load_logs(release, stores)
        assert (await replay(stores)).problems == []
        assert await losses_of(stores, expected) == []


@each_release
def test_no_route_parameter_key_or_field_is_gone(release):
    then, now = from_text((FOLDER / release / "surface.txt").read_text()), surface()
    assert then["GET /api/runs query"] >= {"cursor"} and then["run.submitted $"] >= {"workload"}
    assert {place: gone for place, names in then.items() if (gone := names - now.get(place, set()))} == {}


def test_a_release_is_never_written_again():
    assert "0.1" in RELEASES
    with pytest.raises(SystemExit, match="not written again"):
        write.main("0.1")
