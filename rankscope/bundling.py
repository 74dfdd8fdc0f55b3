"""Turns a folder of evidence into the archive that `collect` leaves. Anonymising it takes the readers and the rules."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from rankscope_bundle.errors import InputError, os_reason
from rankscope_bundle.sources import find_sources
from rankscope_schemas.facts import Observations
from rankscope_schemas.facts.network import Probe
from rankscope_tools.errors import ToolError
from rankscope_tools.privacy.aliases import Aliases
from rankscope_tools.privacy.key import users_key
from rankscope_tools.privacy.packing import names_in, pack


def write_bundle(folder: Path, out: Path, *, anonymize: bool = False, command: Sequence[str] = ()) -> list[str]:
    """Returns warnings for the user. Raises `ToolError`, and leaves `folder` as it is."""
    if not anonymize:
        return [f"left out: {problem}" for problem in pack(folder, out, command=command)]

    from rankscope_diagnose.diagnosis import assess
    from rankscope_diagnose.inventory import names_of_hosts, names_of_pods

    names, real = names_in(folder), _observed(folder)
    names.learn_own_home()
    # A process in a pod gives that as its host. Pods keep their names, which tell whose job they are.
    pods = names_of_pods(real)
    hosts = names.hosts | names_of_hosts(real) | _probed_hosts(real)
    names.hosts = {host for host in hosts if host.partition(".")[0] not in pods}
    aliases = Aliases(users_key(), names)
    warnings = [f"left out: {problem}" for problem in pack(folder, out, aliases, command)]
    _write_table(aliases, aliases_file(out))
    # A host or a user may be named with a word that the logs use too.
    before, after = (assess(its, None).verdict.cause for its in (real, _observed(out)))
    if before != after:
        warnings.append(f"with the aliases the verdict is {after}, and without them {before}")
    return warnings


def aliases_file(out: Path) -> Path:
    return out.with_name(f"{out.name}.aliases.json")


def _probed_hosts(observations: Observations) -> set[str]:
    probes = (fact for fact in observations.facts if isinstance(fact, Probe))
    return {host for probe in probes for hosts in (probe.sound, *(its.hosts for its in probe.faults)) for host in hosts}


def _observed(path: Path) -> Observations:
    from rankscope_ingest.observe import observe

    try:
        return observe(find_sources([path]))
    except InputError:
        return Observations()


def _write_table(aliases: Aliases, path: Path) -> None:
    try:
        with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(json.dumps(aliases.table(), indent=2) + "\n")
    except OSError as error:
        raise ToolError(f"{path}: {os_reason(error)}") from error
