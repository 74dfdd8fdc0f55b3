from collections import Counter

from rankscope_diagnose.model.job import Job
from rankscope_diagnose.picture.collective import collective
from rankscope_diagnose.picture.links import links
from rankscope_diagnose.picture.node_states import node_states
from rankscope_diagnose.picture.node_tiles import node_tiles
from rankscope_schemas.picture.topology import TopologyPicture
from rankscope_schemas.report import Assessment


def draw_topology(job: Job, assessment: Assessment) -> TopologyPicture:
    states = node_states(job, assessment)
    return TopologyPicture(
        states=Counter(standing.state for standing in states.values()),
        nodes=node_tiles(job, assessment, states),
        links=links(job, assessment),
        collective=collective(job, assessment),
    )
