from rankscope_schemas.report import Model


class CoursePicture(Model):
    pass
