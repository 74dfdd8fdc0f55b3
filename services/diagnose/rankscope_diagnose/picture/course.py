from rankscope_diagnose.model.job import Job
from rankscope_schemas.picture.course import CoursePicture
from rankscope_schemas.report import Assessment


def draw_course(job: Job, assessment: Assessment) -> CoursePicture:
    return CoursePicture()
