"""Each spelling of a name or an address gets the same alias, and what only looks like one stays."""

import re
from ipaddress import ip_address, ip_network

import pytest

from rankscope_tools.errors import ToolError
from rankscope_tools.privacy.aliases import Aliases
from rankscope_tools.privacy.key import Key, users_key
from rankscope_tools.privacy.names import Names


def aliases(*hosts, users=(), key="a key"):
    return Aliases(Key(key), Names(set(hosts), set(users)))


@pytest.mark.parametrize(
    "form",
    [
        "{}:41:93 [3] NCCL INFO",
        "slurmstepd-{}: error",
        "logs/dmesg_{}.txt",
        "{}-ib0",
        '{{"log":"done\\n{}:41"}}',
        "\x1b[1;31m{}\x1b[0m",
        "- Init COMPLETE{}:41:93",
        "{}[3]",
        "failure on {}.",
    ],
)
def test_a_host_is_found_wherever_it_stands(form):
    given = aliases("gpu07")
    assert given.rewrite(form.format("gpu07")) == form.format(given.rewrite("gpu07")) != form.format("gpu07")


def test_a_long_name_is_found_in_a_torn_line():
    assert "38dcf168f605" not in aliases("38dcf168f605").rewrite("sum  -138dcf168f605:1343:1343 [0] NCCL INFO")


@pytest.mark.parametrize(
    "text",
    [
        "node10 mynode1 NODE1",
        "NUMA node1 CPU(s): 48-95",
        "/sys/devices/system/node/node1/numastat",
        "                           node0           node1",
        "connect to localhost as root, 127.0.0.1 0.0.0.0 255.255.255.0 172.17.0.2 ::1 fe80:: ff:ff:ff:ff:ff:ff",
        "nvidia-cublas-cu12==12.4.5.8 fw_ver: 20.0.152.2 libcudnn.so.9.1.0.70 driver 535.129.03 999.1.2.3 1.2.3.4.5",
        "16:06:41 0000:4c:00.0 c10d::Work face::add 1234::bad_alloc layers[3] 0000:0000:0000:0000:0000:0000:0000:0000",
    ],
)
def test_look_alikes_stay(text):
    assert aliases("node1", "localhost", users=["root"]).rewrite(text) == text


def test_a_host_list_is_spelt_out_with_its_strangers():
    given = aliases("gpu07")
    assert given.rewrite("NodeList=gpu[06-07] x") == f"NodeList={given.rewrite('gpu06,gpu07')} x"
    assert "gpu" not in given.rewrite("gpu06")


def test_a_domain_goes_too():
    given = aliases("gpu07.lab.acme.com")
    assert re.fullmatch(rf"{given.rewrite('gpu07')}\.\w+\.example", given.rewrite("gpu07.lab.acme.com"))


def test_an_alias_depends_on_the_key_and_not_on_the_other_names():
    assert aliases("gpu07").rewrite("gpu07") == aliases("gpu01", "gpu07").rewrite("gpu07")
    assert aliases("gpu07").rewrite("gpu07") != aliases("gpu07", key="another").rewrite("gpu07")


def test_thousands_of_hosts_have_an_alias_each():
    hosts = [f"node{number:05}" for number in range(12_500)]
    given = aliases(*hosts)
    assert [given.table()[alias] for alias in given.rewrite("node00000 node12499").split()] == [hosts[0], hosts[-1]]
    assert len(given.table()) == len(hosts)


def test_addresses_keep_their_subnets():
    one, neighbour, stranger = map(ip_address, aliases().rewrite("10.2.3.4 10.2.3.9 10.2.7.4").split())
    subnet = ip_network((one, 24), strict=False)
    assert (neighbour in subnet, stranger in subnet, one in ip_network("10.2.0.0/16")) == (True, False, False)


def test_an_address_is_the_same_in_every_tools_spelling():
    def spellings(address):
        packed = ip_address(f"::ffff:{address}").packed
        return [
            f"eth0:{address}<0>",
            f"::ffff:{address}",
            packed.hex(":", 2),
            "GID: " + ":".join(f"{byte:02}" for byte in packed),
            f"GID 3 (0/{int.from_bytes(packed[8:], 'little'):X})",
        ]

    given = aliases()
    assert [given.rewrite(text) for text in spellings("10.2.3.4")] == spellings(given.rewrite("10.2.3.4"))


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("link/ether 0c:42:a1:17:12:34", "link/ether 0c:42:a1:"),
        ("Port GUID: 0x0c42a10300171234", "Port GUID: 0x0c42a1"),
        ("node_guid:\t\t0c42:a103:0017:1234", "node_guid:\t\t0c42:a1"),
        ("inet6 fe80::e42:a1ff:fe17:1234/64", "inet6 fe80::e42:a1"),
        ("peer [2001:db8:7::1234]:29500", "peer [2001:"),
    ],
)
def test_other_addresses_keep_only_their_kind(text, kept):
    rewritten = aliases().rewrite(text)
    assert rewritten.startswith(kept)
    assert "1234" not in rewritten.replace(":", "")


def test_names_are_learnt_from_variables_records_and_paths():
    names = Names()
    names.learn(
        "SLURM_JOB_NODELIST=gpu[01-02],fat1\nMASTER_ADDR=head.lab.example\nUserId=ann(1000) Account=vision\n"
        '{"host": "saturn", "user": "bob"} File "/home/cy.d/train.py"\nNodeList=gpu9,Features=x'
    )
    assert names.hosts == {"gpu01", "gpu02", "fat1", "head.lab.example", "saturn", "gpu9"}
    assert names.users == {"ann", "vision", "bob", "cy.d"}


def test_the_key_is_made_once_and_kept_private(tmp_path):
    assert users_key().digest("x") == users_key().digest("x")
    [file] = (tmp_path / "config/rankscope").iterdir()
    assert file.stat().st_mode & 0o077 == 0


def test_with_nowhere_to_keep_a_key_it_asks_for_one(tmp_path):
    (tmp_path / "config").write_text("not a folder")
    with pytest.raises(ToolError, match="set RANKSCOPE_ALIAS_KEY"):
        users_key()
