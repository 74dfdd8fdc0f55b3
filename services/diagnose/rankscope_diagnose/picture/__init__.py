"""What a run's page draws. It shows what the model and the rules found, and judges nothing anew."""

from rankscope_diagnose.model.job import Job
from rankscope_diagnose.picture.course import draw_course
from rankscope_diagnose.picture.speed import draw_speed
from rankscope_diagnose.picture.topology import draw_topology
from rankscope_schemas.picture import Picture
from rankscope_schemas.report import Assessment


def draw(job: Job, assessment: Assessment) -> Picture:
    return Picture(
        course=draw_course(job, assessment), speed=draw_speed(job, assessment), topology=draw_topology(job, assessment)
    )
