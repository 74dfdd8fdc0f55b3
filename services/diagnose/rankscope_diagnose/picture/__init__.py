"""What a run's page draws. It shows what the model and the rules found, and judges nothing anew."""

import logging

from rankscope_diagnose.model.job import Job
from rankscope_diagnose.picture.course import draw_course
from rankscope_diagnose.picture.speed import draw_speed
from rankscope_diagnose.picture.topology import draw_topology
from rankscope_schemas.picture import Picture
from rankscope_schemas.report import Assessment

logger = logging.getLogger(__name__)


def draw(job: Job, assessment: Assessment) -> Picture:
    """A part that fails is named in the picture, and costs neither the others nor the verdict."""
    parts, failed = {}, []
    for name, draw_part in (("course", draw_course), ("speed", draw_speed), ("topology", draw_topology)):
        try:
            parts[name] = draw_part(job, assessment)
        except Exception:
            logger.exception("the picture of the run's %s could not be drawn", name)
            failed.append(name)
    return Picture.model_validate({**parts, "failed": failed})
