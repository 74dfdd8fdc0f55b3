from rankscope_diagnose.model.job import Job
from rankscope_schemas.picture.topology import TopologyPicture
from rankscope_schemas.report import Assessment


def draw_topology(job: Job, assessment: Assessment) -> TopologyPicture:
    return TopologyPicture()
