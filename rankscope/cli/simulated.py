"""What the commands that make up a job share."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rankscope.cli.options import parse_pairs
from rankscope.cli.output import fail

if TYPE_CHECKING:
    from rankscope_schemas.simulation import Simulation

Gpus = Annotated[
    int | None, typer.Option(metavar="N", help="How many GPUs in all.", show_default="the cluster's own size")
]
Nodes = Annotated[int | None, typer.Option(metavar="N", help="How many nodes.", show_default="the fewest that will do")]
Seed = Annotated[int, typer.Option(metavar="N", help="Sets the noise, and which rank is at fault.")]
Cluster = Annotated[
    str | None, typer.Option(metavar="PRESET|FILE", help="A preset, or a YAML file.", show_default="infiniband")
]
Knobs = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Turn a knob, such as loader_workers=4. May be repeated."),
]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the files, in a new or empty folder.")]
Markdown = Annotated[bool, typer.Option("--markdown", help="Short for --format markdown.")]


def simulation(
    scenario: str, gpus: int | None, nodes: int | None, seed: int, cluster: str | None, knobs: list[str] | None
) -> "Simulation":
    from rankscope_schemas.simulation import Simulation

    asked = {"scenario": scenario, "gpus": gpus, "nodes": nodes, "seed": seed, "set": parse_pairs("--set", knobs)}
    return Simulation.model_validate(asked | {"cluster": _cluster(cluster)})


@contextmanager
def evidence_of(request: "Simulation", out: Path | None) -> Iterator[Path]:
    """The folder with the job's files, which stays only if it is `out`."""
    from rankscope_simulator.errors import ImpossibleRequest
    from rankscope_simulator.simulate import write_evidence
    from rankscope_tools.launch.record import Record, write_record

    with nullcontext(out) if out else tempfile.TemporaryDirectory(prefix="rankscope-") as place:
        folder = Path(place)
        try:
            if folder.exists() and any(folder.iterdir()):
                fail(f"{folder} is not empty: --out takes a new or empty folder, so that nothing is overwritten")
            write_evidence(request, folder)
            write_record(Record(simulation=request), folder)
        except ImpossibleRequest as error:
            fail(str(error))
        except OSError as error:
            fail(f"cannot write to {folder}: {error.strerror}")
        yield folder


def _cluster(given: str | None) -> str | dict[str, Any] | None:
    """A preset's name wins over a file's, which `./` tells apart."""
    from rankscope_simulator.cluster_file import read_cluster_file
    from rankscope_simulator.errors import ImpossibleRequest
    from rankscope_simulator.presets import PRESETS

    if given is None or given in PRESETS:
        return given
    try:
        return read_cluster_file(Path(given))
    except ImpossibleRequest as error:
        fail(str(error))
    except OSError as error:
        fail(f"--cluster {given} is no preset ({', '.join(PRESETS)}), and cannot be read as a file: {error.strerror}")
