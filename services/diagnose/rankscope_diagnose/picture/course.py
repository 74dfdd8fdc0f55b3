"""How the run went: the timeline, who waits on whom, and the map of ranks."""

from rankscope_diagnose.model.job import Job
from rankscope_diagnose.picture.course_ranks import draw_ranks
from rankscope_diagnose.picture.course_timeline import draw_timeline
from rankscope_diagnose.picture.course_waits import draw_waits
from rankscope_schemas.picture.course import CoursePicture
from rankscope_schemas.report import Assessment


def draw_course(job: Job, assessment: Assessment) -> CoursePicture:
    waits = draw_waits(job, assessment.verdict)
    return CoursePicture(
        timeline=draw_timeline(job, assessment), waits=waits, ranks=draw_ranks(job, assessment.verdict, waits)
    )
