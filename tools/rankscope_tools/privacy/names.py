"""Finds the hosts and users that a text names outright. Those that only a reader can tell are handed in."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from rankscope_bundle.hostlists import expand_hosts

_VALUE = r"\"?(?:=|: ?\"?)"
# SLURM_JOB_NODELIST=gpu[01-04]      MASTER_ADDR=gpu01.cluster.example      "hostname": "gpu01"      BatchHost=gpu01
_HOSTS = re.compile(
    r"(?:NODELIST|NodeList|NODENAME|[Nn]odeName|HOSTNAME|[Hh]ost_?[Nn]ame|SUBMIT_HOST|MASTER_ADDR|BatchHost"
    rf"|CLUSTER_NAME|TOPOLOGY_ADDR|AllocNode:Sid|\"host){_VALUE}((?:[\w.-]|\[[\d,-]+\]|,(?=[\w.-]++(?!=)))+)"
)
# USER=alice      UserId=alice(1000)      "user": "alice"      /home/alice/      /lustre/users/alice/
_USERS = re.compile(
    rf"(?:\bUSER|LOGNAME|_USER|_ACCOUNT|\bAccount|\bUserId|\"user){_VALUE}(\w[\w.-]*\w)"
    r"|/(?:home\d?|[Uu]sers)/(\w[\w.-]*\w)"
)
# One of these is in every line that either pattern matches.
CLUES = ("node_?(?:list|name)", "host", "_addr|cluster_name|allocnode", "user|logname|account|/home")


@dataclass
class Names:
    hosts: set[str] = field(default_factory=set)
    users: set[str] = field(default_factory=set)

    def learn(self, text: str) -> None:
        for hosts in _HOSTS.findall(text):
            self.hosts.update(expand_hosts(hosts))
        self.users.update(named or in_path for named, in_path in _USERS.findall(text))

    def learn_own_home(self) -> None:
        """It need not be under /home, nor bear the login's name: /gpfs/physics/a.lindqvist"""
        if len((home := Path(os.environ.get("HOME", ""))).parts) > 2:
            self.users.add(home.name)
