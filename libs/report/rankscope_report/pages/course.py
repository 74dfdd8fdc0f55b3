from rankscope_schemas.picture.course import CoursePicture
from rankscope_schemas.report import Report


def panels(report: Report, picture: CoursePicture) -> None:
    return None
