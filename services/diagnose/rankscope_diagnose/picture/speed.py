from rankscope_diagnose.model.job import Job
from rankscope_diagnose.picture.rank_times import rank_times
from rankscope_diagnose.picture.step_times import step_times
from rankscope_schemas.picture.speed import SpeedPicture
from rankscope_schemas.report import Assessment


def draw_speed(job: Job, assessment: Assessment) -> SpeedPicture:
    return SpeedPicture(steps=step_times(job), ranks=rank_times(job, assessment))
