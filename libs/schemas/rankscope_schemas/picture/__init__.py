"""What a run's page draws, beyond its report. It is stored, so a new field needs a default."""

from pydantic import Field

from rankscope_schemas.picture.course import CoursePicture
from rankscope_schemas.picture.speed import SpeedPicture
from rankscope_schemas.picture.topology import TopologyPicture
from rankscope_schemas.report import Model


class Picture(Model):
    course: CoursePicture = Field(default_factory=CoursePicture)
    speed: SpeedPicture = Field(default_factory=SpeedPicture)
    topology: TopologyPicture = Field(default_factory=TopologyPicture)
    failed: list[str] = Field(default_factory=list)  # the parts above that could not be drawn
    is_missing: bool = False  # the run was diagnosed before pictures were stored
