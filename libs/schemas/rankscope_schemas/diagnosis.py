"""All that diagnose makes of a run."""

from pydantic import Field

from rankscope_schemas.picture import Picture
from rankscope_schemas.report import Assessment, Placement


class Diagnosis(Assessment):
    """The rank map and the picture grow with the job, so events carry them and reports leave them out."""

    rank_map: list[Placement] = Field(default=[])
    picture: Picture = Field(default_factory=Picture)
