from rankscope_schemas.picture.topology import TopologyPicture
from rankscope_schemas.report import Report


def panels(report: Report, picture: TopologyPicture) -> None:
    return None
