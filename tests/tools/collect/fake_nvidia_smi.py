"""nvidia-smi on a host with two H100s, which holds back its output to a pipe as a C program does.

GPU 1 has old errors on its counters. Files beside this one set the state: `busy`, and `ecc` with GPU 1's count.
"""

import sys
import time
from pathlib import Path

HERE, WORDS = Path(__file__).parent, sys.argv[1:]
BUSES = ("00000000:19:00.0", "00000000:3B:00.0")


def title(gpu):
    return f"GPU {gpu}: NVIDIA H100 80GB HBM3 (UUID: GPU-5c1e7a90-22d4-4b6f-8e03-9f41c7d2ab0{gpu})"


def state(gpu):
    busy, ecc = (HERE / "busy").exists(), HERE / "ecc"
    return {
        "timestamp": time.strftime("%Y/%m/%d %H:%M:%S.000"),
        "index": gpu,
        "pci.bus_id": BUSES[gpu],
        "utilization.gpu": "98 %" if busy else "0 %",
        "memory.used": "71204 MiB" if busy else "1 MiB",
        "temperature.gpu": 64 if busy else 31,
        "power.draw": "611.52 W" if busy else "70.18 W",
        "enforced.power.limit": "700.00 W",
        "power.default_limit": "700.00 W",
        "clocks.sm": "1980 MHz" if busy else "345 MHz",
        "clocks.max.sm": "1980 MHz",
        "clocks_throttle_reasons.active": f"0x{int(not busy):016}",
        "pcie.link.gen.current": 5 if busy else 1,
        "pcie.link.gen.max": 5,
        "pcie.link.width.current": 16,
        "pcie.link.width.max": 16,
        "ecc.errors.uncorrected.volatile.total": gpu and (int(ecc.read_text()) if ecc.exists() else 2),
    }


def loop(header, row):
    print(header)
    while True:
        for gpu in (0, 1):
            print(row(state(gpu)))
        time.sleep(int(WORDS[-1]))


def xml(its):
    return f"""\t<gpu id="{its["pci.bus_id"]}">
\t\t<product_name>NVIDIA H100 80GB HBM3</product_name>
\t\t<pci>
\t\t\t<pci_bus_id>{its["pci.bus_id"]}</pci_bus_id>
\t\t\t<replay_counter>{its["index"] * 4100}</replay_counter>
\t\t</pci>
\t\t<utilization>
\t\t\t<gpu_util>{its["utilization.gpu"]}</gpu_util>
\t\t</utilization>
\t\t<ecc_errors>
\t\t\t<volatile>
\t\t\t\t<dram_uncorrectable>{its["ecc.errors.uncorrected.volatile.total"]}</dram_uncorrectable>
\t\t\t</volatile>
\t\t</ecc_errors>
\t</gpu>"""


def now():
    return time.strftime(" %Y%m%d   %H:%M:%S")


if WORDS == ["-L"]:
    print(title(0), title(1), sep="\n")
elif WORDS == ["topo", "-m"]:
    print("\t\x1b[4mGPU0\tGPU1\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m")
    print("GPU0\t X \tNV18\t0-47\t0\t\tN/A\nGPU1\tNV18\t X \t0-47\t0\t\tN/A")
elif WORDS == ["-q", "-x"]:
    print('<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">\n<nvidia_smi_log>')
    print(f"\t<timestamp>{time.ctime()}</timestamp>\n\t<attached_gpus>2</attached_gpus>")
    print(xml(state(0)), xml(state(1)), "</nvidia_smi_log>", sep="\n")
elif WORDS[0] == "nvlink":
    for gpu in (0, 1):
        print(title(gpu))
        for link in range(18):
            print(f"\t Link {link}: " + ("26.562 GB/s" if WORDS[1] == "-s" else f"CRC Errors: {gpu * 977}"))
elif WORDS[0] == "dmon":
    loop(
        "#Date       Time        gpu    pwr  gtemp     sm   pclk\n#YYYYMMDD   HH:MM:SS    Idx      W      C      %    MHz",
        lambda its: (
            now()
            + "".join(
                f"{str(its[name]).split()[0].split('.')[0]:>7}"
                for name in ("index", "power.draw", "temperature.gpu", "utilization.gpu", "clocks.sm")
            )
        ),
    )
elif WORDS[0] == "pmon":
    loop(
        "#Date       Time        gpu         pid   type     sm    mem    command",
        lambda its: f"{now()}      {its['index']}          -     -      -      -    -",
    )
else:
    fields = WORDS[0].removeprefix("--query-gpu=").split(",")
    loop(", ".join(fields), lambda its: ", ".join(str(its[field]) for field in fields))
