import json
import shlex
import shutil
import subprocess

import pytest
from typer.testing import CliRunner

from rankscope.cli import app
from rankscope_tools.rdma import containers
from tests.tools.rdma.trees import link, write


def run(sysfs, form="text"):
    return CliRunner().invoke(app, ["rdma", "env", "--sysfs", str(sysfs), "--format", form])


def read(sysfs):
    result = run(sysfs, "json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def left_out(found):
    return {device["name"]: device["left_out"] for device in found["devices"] if device["left_out"]}


def test_infiniband_leaves_out_the_front_end_and_a_down_port_and_matches_exactly(tree):
    for number in range(11):
        tree.port(f"mlx5_{number}", state="1: DOWN" if number == 3 else "4: ACTIVE")
    tree.port("mlx5_11", "192.0.2.7", rate=100, firmware="22.36.1010")
    found = read(tree.sys)
    ports = ",".join(f"mlx5_{number}:1" for number in (0, 1, 2, 4, 5, 6, 7, 8, 9, 10))
    assert found["env"] == {
        "NCCL_IB_HCA": f"={ports}",
        "UCX_NET_DEVICES": ports,
        "NVSHMEM_HCA_LIST": ports,
        "ROCSHMEM_HCA_LIST": ports.replace(":1", ""),
    }
    assert left_out(found) == {"mlx5_3": "not active", "mlx5_11": "slower"}
    assert found["warnings"] == ["Not active, and left out: mlx5_3:1 (DOWN)."]
    assert "--mount" not in found["docker"]


def test_roce_takes_the_v2_ipv4_gid_and_its_interface(tree):
    tree.port("rocep16s0", "2001:db8::1", "169.254.0.1", "10.0.0.1", upper="eth2.100")
    found = read(tree.sys)
    assert found["devices"] == [
        {
            "name": "rocep16s0",
            "port": 1,
            "pci": "0000:10:00.0",
            "netdev": "eth2.100",
            "numa_node": 0,
            "vendor": "mlx5",
            "model": "0x1021",
            "firmware": "28.39.1002",
            "link_layer": "Ethernet",
            "state": "ACTIVE",
            "rate_gbits_s": 400,
            "gid_index": 7,
            "address": "10.0.0.1",
            "ipv6_gid_index": 3,
            "ipv6_address": "2001:db8::1",
            "left_out": None,
        }
    ]
    assert [found["env"][f"{library}_IB_GID_INDEX"] for library in ("NCCL", "UCX", "NVSHMEM")] == ["7"] * 3


def test_gid_indexes_that_differ_are_not_pinned(tree):
    tree.port("mlx5_0", "10.0.0.1")
    tree.port("mlx5_1", "2001:db8::1", "10.0.1.1")
    found = read(tree.sys)
    assert found["env"]["NCCL_IB_HCA"] == "=mlx5_0:1,mlx5_1:1"
    assert not [name for name in found["env"] if "GID" in name]
    assert "GID indexes differ: 3 on mlx5_0:1; 5 on mlx5_1:1" in found["warnings"][0]


def test_ipv6_only_sets_the_address_family(tree):
    tree.port("ionic_0", "2001:db8::1", vendor="ionic")
    found = read(tree.sys)
    assert found["devices"][0]["gid_index"] is None
    assert (found["env"]["NCCL_IB_GID_INDEX"], found["env"]["NCCL_IB_ADDR_FAMILY"]) == ("3", "AF_INET6")


def test_a_port_with_no_address_is_left_out_only_beside_ports_that_have_one(tree):
    tree.port("mlx5_0", layer="Ethernet")
    alone = read(tree.sys)
    assert "NCCL_IB_GID_INDEX" not in alone["env"]
    assert "Assign addresses" in alone["warnings"][0]
    tree.port("mlx5_1", "10.0.1.1")
    assert left_out(read(tree.sys)) == {"mlx5_0": "no RoCE v2 IPv4 address"}


def test_a_gid_of_unknown_type_is_not_guessed_at(tree):
    tree.port("mlx5_0", "10.0.0.1")
    shutil.rmtree(tree.port("mlx5_1", "10.0.1.1") / "gid_attrs")
    found = read(tree.sys)
    assert not left_out(found)
    assert "NCCL_IB_GID_INDEX" not in found["env"]
    assert "GID table of mlx5_1:1 cannot be read" in found["warnings"][0]


def test_files_that_fail_when_read_are_unknown(tree):
    port = tree.port("mlx5_0", "10.0.0.1")
    for name in ("rate", "../../fw_ver", "gid_attrs/types/0", "gid_attrs/types/4", "gid_attrs/ndevs/4"):
        (port / name).unlink(missing_ok=True)
        (port / name).symlink_to("/proc/self/clear_refs")  # it gives EINVAL, as an empty GID's attributes do
    (device,) = read(tree.sys)["devices"]
    assert (device["rate_gbits_s"], device["firmware"], device["gid_index"]) == (None, None, 3)
    assert not device["left_out"]


def test_firmware_is_compared_as_numbers_and_drops_nothing(tree):
    for number, firmware in enumerate(["28.9.1002", "28.39.1002", "28.39.1002", "32.38.3056"]):
        tree.port(f"mlx5_{number}", firmware=firmware)
    found = read(tree.sys)
    (warning,) = found["warnings"]
    assert "newest is 28.39.1002, on mlx5_1 and mlx5_2. Older: 28.9.1002 on mlx5_0." in warning
    assert not left_out(found)


@pytest.mark.parametrize(
    ("vendor", "sources"),
    [
        ("bnxt_re", ["/usr/local/lib/libbnxt_re-rdmav34.so"]),
        (
            "ionic",
            ["/usr/lib/x86_64-linux-gnu/libibverbs/libionic-rdmav34.so", "/usr/lib/x86_64-linux-gnu/libionic.so.1"],
        ),
    ],
)
def test_the_fabrics_vendor_decides_the_mounts(tree, vendor, sources):
    tree.port("mlx5_0", "192.0.2.7")
    for number in range(2):
        tree.port(f"rocep{number}s0", f"10.0.{number}.1", vendor=vendor, firmware="1.117.1-a-63")
    tree.function("0x1002", "0x120000")
    found = read(tree.sys)
    assert [device["vendor"] for device in found["devices"]] == ["mlx5", vendor, vendor]
    assert left_out(found) == {"mlx5_0": "other vendor"}
    mounted = [word.split(",")[1].removeprefix("source=") for word in shlex.split(found["docker"]) if "bind" in word]
    assert mounted == [*sources, f"/etc/libibverbs.d/{vendor}.driver"]
    assert "--device /dev/kfd" in found["docker"]
    assert found["env"]["ROCSHMEM_HCA_LIST"] == "rocep0s0,rocep1s0"
    assert "NVSHMEM" not in found["docker"]


def test_a_live_host_mounts_only_what_it_has(tree, monkeypatch):
    monkeypatch.setattr(containers, "is_live", lambda _: True)
    tree.port("bnxt_re0", "10.0.0.1", vendor="bnxt_re")
    assert "is not on this host" in read(tree.sys)["warnings"][0]
    write(tree.root / "usr/lib64/libibverbs", **{"libbnxt_re-rdmav57.so": ""})
    docker = read(tree.sys)["docker"]
    assert docker.count("--mount") == 1
    assert "source=/usr/lib64/libibverbs/libbnxt_re-rdmav57.so," in docker


def test_efa_goes_through_libfabric(tree):
    tree.port("rdmap16s0", vendor="efa", layer="Unknown", rate=100, firmware="0.0.0.0")
    tree.function("0x10de", "0x030200")
    found = read(tree.sys)
    assert found["env"]["FI_PROVIDER"] == "efa"
    assert not [name for name in found["env"] if "_IB_" in name or "HCA" in name]
    assert "--gpus all" in found["docker"]
    assert not found["warnings"]


def test_each_port_of_a_device_is_judged(tree):
    tree.port("mlx4_0", state="2: INIT", netdev="ib0")
    tree.port("mlx4_0", number=2, netdev="ib1")
    found = read(tree.sys)
    assert [(device["netdev"], device["vendor"]) for device in found["devices"]] == [("ib0", "mlx4"), ("ib1", "mlx4")]
    assert found["env"]["NCCL_IB_HCA"] == "=mlx4_0:2"
    assert "subnet manager" in found["warnings"][0]


def test_a_bond_is_named_and_is_the_fabric_only_when_alone(tree):
    port = tree.port("mlx5_bond_0", "192.0.2.7", netdev="eth0")
    shutil.rmtree(port / "gid_attrs/ndevs")
    link(port / "../../device/net/eth0/master", tree.sys / "devices/virtual/net/bond0")
    found = read(tree.sys)
    assert (found["devices"][0]["netdev"], found["env"]["NCCL_IB_HCA"]) == ("bond0", "=mlx5_bond_0:1")
    for number in range(4):
        tree.port(f"mlx5_{number}", f"10.0.{number}.1", rate=200)
    assert list(left_out(read(tree.sys))) == ["mlx5_bond_0"]


@pytest.mark.parametrize(("addresses", "used"), [(["10.0.0.1"], "mlx5_0:1"), ([], "mlx5_1:1")])
def test_a_wire_is_used_by_its_physical_function_unless_only_the_virtual_has_an_address(tree, addresses, used):
    tree.port("mlx5_0", *addresses, layer="Ethernet")
    tree.port("mlx5_1", "10.0.0.2", parent="mlx5_0")
    assert read(tree.sys)["env"]["UCX_NET_DEVICES"] == used


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ({"rate": 200}, "mlx5_1:1 at 200 Gb/s. Unless that is a front-end"),
        ({"layer": "Ethernet"}, "Either mlx5_0:1 or mlx5_1:1 could be the compute fabric"),
    ],
)
def test_a_doubtful_choice_is_said_to_be(tree, second, words):
    tree.port("mlx5_0")
    tree.port("mlx5_1", **second)
    found = read(tree.sys)
    assert found["env"]["NCCL_IB_HCA"] == "=mlx5_0:1"
    assert words in found["warnings"][0]


def test_nothing_is_recommended_when_every_port_is_down(tree):
    tree.port("mlx5_0", state="1: DOWN")
    found = read(tree.sys)
    assert (found["env"], found["docker"]) == ({}, "")
    assert "No RDMA port can be used" in run(tree.sys).stdout


@pytest.mark.parametrize(
    ("routes", "interface", "why"),
    [
        ({"eno1": 100, "eno2": 20}, "eno2", ""),
        ({"eno1": 0, "eno2": 0}, None, "several interfaces"),
        ({"tun0": 0}, None, "may not lead to the other nodes"),
        ({}, None, "no default route"),
        (None, None, "sysfs holds no routes"),
    ],
)
def test_the_socket_interface_is_the_default_routes_or_none(tree, routes, interface, why):
    tree.port("mlx5_0", "10.0.0.1")
    if routes is not None:
        tree.default_routes(**routes)
    found = read(tree.sys)
    assert found["env"].get("GLOO_SOCKET_IFNAME") == interface
    assert found["env"].get("NCCL_SOCKET_IFNAME") == (interface and f"={interface}")
    assert why in found["notes"][0]


def test_an_ipv6_default_route_serves_where_there_is_no_other(tree):
    tree.port("mlx5_0")
    tree.default_routes()
    write(tree.sys / "class/net/eno1", operstate="up")
    anywhere = f"{'0' * 32} 00 {'0' * 32} 00 {'0' * 32}"
    rows = f"{anywhere} 00000001 00000001 00000000 00200200 lo\n{anywhere} 00000400 00000001 00000000 00000003 eno1"
    write(tree.root / "proc/net", ipv6_route=rows)
    variables = read(tree.sys)["env"]
    assert (variables["NCCL_SOCKET_IFNAME"], variables["NCCL_SOCKET_FAMILY"]) == ("=eno1", "AF_INET6")


@pytest.mark.parametrize("inner_link", ["flattened", "dangling", "missing"])
def test_a_copy_gives_what_it_still_holds(tree, tmp_path, inner_link):
    tree.port("mlx5_0", "10.0.0.1", netdev="eth2")
    source, copy = tree.sys / "class/infiniband/mlx5_0", tmp_path / "copy/infiniband/mlx5_0"
    shutil.copytree(source, copy, symlinks=True)
    if inner_link != "dangling":
        (copy / "device").unlink()
    if inner_link == "flattened":
        shutil.copytree(source / "device", copy / "device", symlinks=True)
    for top in (copy.parent, copy.parent.parent):
        (device,) = read(top)["devices"]
        assert (device["vendor"], device["netdev"], device["gid_index"]) == ("mlx5", "eth2", 3)
        assert device["pci"] == (None if inner_link == "missing" else "0000:10:00.0")


def test_a_copy_of_bare_links_is_not_taken_for_a_host_without_rdma(tree):
    tree.port("mlx5_0")
    shutil.rmtree(tree.sys / "devices")
    found = read(tree.sys)
    assert (found["devices"][0]["pci"], found["env"]) == ("0000:10:00.0", {})
    assert "cannot be read" in found["warnings"][0]


def test_a_host_with_no_rdma_says_so(tree):
    assert "No RDMA devices" in run(tree.sys).stdout
    found = read(tree.sys)
    assert (found["devices"], found["env"], found["docker"]) == ([], {}, "")
    tree.function("0x15b3", "0x020700")
    assert "driver (mlx5_ib) is not loaded" in read(tree.sys)["warnings"][0]


@pytest.mark.parametrize(("path", "words"), [("absent", "no such file"), ("file", "not a directory"), (".", "try ")])
def test_a_wrong_folder_is_an_error(tree, path, words):
    write(tree.root, file="")
    result = run(tree.root / path, "json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_pasted_commands_keep_odd_names_as_text(tree, form):
    odd = "a'$(false)`true`;b"
    for name in (odd, "with,comma", "line\nbreak"):
        tree.port(name)
    commands = [line for line in run(tree.sys, form).stdout.splitlines() if line.startswith(("export ", "docker "))]
    script = "\n".join(['docker() { printf "%s\\n" "$@"; }; IMAGE=image', *commands, 'echo "$NCCL_IB_HCA"'])
    printed = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=True).stdout.splitlines()
    assert f"NCCL_IB_HCA=={odd}:1" in printed
    assert printed[-2:] == ["image", f"={odd}:1"]
