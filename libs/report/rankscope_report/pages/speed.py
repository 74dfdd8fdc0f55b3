from rankscope_schemas.picture.speed import SpeedPicture
from rankscope_schemas.report import Report


def panels(report: Report, picture: SpeedPicture) -> None:
    return None
