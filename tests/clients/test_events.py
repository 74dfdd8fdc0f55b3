import json
import sys

import pytest

from rankscope.client.sse import Message, messages
from tests.clients.commands import EXAMPLES, JOB, Client
from tests.servers import Deployment, Process, Rankscope, free_port


def test_events_so_far_are_printed_and_the_command_ends(client):
    run_id = client.json("submit", JOB, "--wait", "--name", "a\x1b[2J\u2028b")["id"]
    done = client.run("events")
    lines = [line.split(None, 4)[3:] for line in done.stdout.split("\n") if run_id in line]
    assert done.returncode == 0
    assert lines[0] == ["run.submitted", "a\ufffd[2J\ufffdb"]
    assert dict(line for line in lines if len(line) == 2)["diagnosis.completed"].startswith("gpu_lost: ")


@pytest.mark.drill
def test_following_outlasts_a_restart_and_misses_and_repeats_nothing(tmp_path):
    data, port = ["--data", tmp_path / "data"], free_port()
    client = Client(f"http://127.0.0.1:{port}")
    command = client.command("events", "--follow", "--format", "json")

    with Rankscope(tmp_path, *data, port=port) as first:
        first.ready()
        assert client.run("events").stdout == ""
        with Process(command, tmp_path / "follower", env=client.environment) as follower:
            client.json("submit", JOB, "--wait")
            follower.wait_for(lambda: "advice.issued" in follower.output)
            first.stop()
            # This run happens on another port, where the follower cannot see it.
            with Rankscope(tmp_path, *data) as elsewhere:
                Client(elsewhere.ready().url).json("submit", JOB, "--wait")
            with Rankscope(tmp_path, *data, port=port) as again:
                again.ready()
                everything = client.run("events", "--format", "json").stdout.splitlines()
                follower.wait_for(lambda: everything[-1] in follower.output)
                lines = follower.output.splitlines()

    assert [line for line in lines if line.startswith("{")] == everything
    assert [json.loads(line)["type"] for line in everything].count("advice.issued") == 2
    assert f"rankscope: lost http://127.0.0.1:{port}; reconnecting" in lines


def test_new_leaves_out_the_past(client, tmp_path):
    old = client.json("submit", JOB, "--wait")["id"]
    with Process(client.command("events", "--follow", "--new"), tmp_path / "out", env=client.environment) as follower:
        # Nothing says when it has connected, so runs are sent until it sees one.
        follower.wait_for(lambda: client.json("submit", JOB, "--wait")["id"] in follower.output)
    assert old not in follower.output


def test_a_message_may_be_split_anywhere_and_an_unfinished_one_is_dropped():
    stream = 'id: 1\nevent: x\ndata: "\u00f6: \u2028"\n\n: waiting\n\nid: 2\ndata: "cut'.encode()
    assert list(messages(bytes([byte]) for byte in stream)) == [Message("1", '"\u00f6: \u2028"'), Message(None, None)]


@pytest.mark.drill
def test_the_example_subscriber_hears_a_verdict(tmp_path, nats_url, new_database):
    with (
        Deployment(tmp_path, nats_url=nats_url, database_url=new_database()) as server,
        Process([sys.executable, EXAMPLES / "subscribe.py", nats_url], tmp_path / "heard") as subscriber,
    ):
        subscriber.wait_for(lambda: "Waiting" in subscriber.output)
        run = Client(server.url).json("submit", JOB, "--wait")
        expected = f"{run['id']} gpu_lost {json.dumps(run['verdict']['culprits'])}\n"
        subscriber.wait_for(lambda: expected in subscriber.output)
