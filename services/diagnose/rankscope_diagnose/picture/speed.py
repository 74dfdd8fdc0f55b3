from rankscope_diagnose.model.job import Job
from rankscope_schemas.picture.speed import SpeedPicture
from rankscope_schemas.report import Assessment


def draw_speed(job: Job, assessment: Assessment) -> SpeedPicture:
    return SpeedPicture()
