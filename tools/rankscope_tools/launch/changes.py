"""What `--set KEY=VALUE` does to a real job."""

import os
from collections.abc import Mapping

from rankscope_bundle.named_secrets import MASK
from rankscope_tools.errors import ToolError
from rankscope_tools.launch.commands import TORCHRUN_SIZES, Kind, kind_of
from rankscope_tools.launch.options import key_of, options_in, replaced, value_of
from rankscope_tools.launch.record import VARIABLE, Job

_OWN_KEYS = ("nodes", "gpus_per_node", "procs_per_node", "placement", "exclude", "time_limit")


def changed(job: Job, settings: Mapping[str, str]) -> Job:
    for given, value in settings.items():
        key, command = key_of(given), job.command
        if VARIABLE.fullmatch(given):
            # In `env NCCL_ALGO=Ring torchrun ...` the command has the last word.
            job = job.but(variables=job.variables | {given: value}, command=replaced(command, given, value))
        elif key == "exclude":
            job = job.but(exclude=[host for part in value.split(",") if (host := part.strip())])
        elif key in _OWN_KEYS:
            if key in TORCHRUN_SIZES and kind_of(command) is Kind.TORCHRUN:
                command = replaced(command, TORCHRUN_SIZES[key], value)
            job = job.but(**{key: value}, command=command)
        elif value_of(command, key) is not None:
            job = job.but(command=replaced(command, key, value))
        else:
            raise ToolError(_nothing_matches(given, job))
    return job


def repeated(job: Job, options: Mapping[str, object], settings: Mapping[str, str]) -> tuple[Job, dict[str, str]]:
    """The new job, and all that was set. `--nodes 4` is `--set nodes=4`."""
    made = {key: str(value) for key, value in options.items() if key in _OWN_KEYS} | dict(settings)
    others = {key: value for key, value in options.items() if key not in _OWN_KEYS}
    if others.get("on", job.on) != "kubernetes":
        others = {"image": None, "namespace": None} | others
    return _with_secrets(changed(job.but(**others), made)), made


def _with_secrets(job: Job) -> Job:
    """A record holds none. A variable's comes from the environment, and any other must have been set anew."""
    for word in job.command:
        if MASK in word:
            key = next((option.key for option in options_in(job.command) if MASK in option.value), None)
            how = f"give it again with --set {key}=VALUE" if key else "launch the command anew"
            raise ToolError(f"the command held a secret, which was not recorded: {how}")
    hidden = [name for name, value in job.variables.items() if MASK in value]
    if lacking := [name for name in hidden if name not in os.environ]:
        raise ToolError(f"{lacking[0]} held a secret, which was not recorded: export it, or give it again with --set")
    return job.but(variables=job.variables | {name: os.environ[name] for name in hidden})


def _nothing_matches(key: str, job: Job) -> str:
    keys = dict.fromkeys(option.key for option in options_in(job.command))
    in_command = f"the command's {', '.join(keys)}; " if keys else ""
    return (
        f"--set {key}: the command has no such option with a value. What can be set: {in_command}"
        f"launch's own {', '.join(_OWN_KEYS)}; and any variable, in upper case"
    )
