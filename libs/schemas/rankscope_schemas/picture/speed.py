from rankscope_schemas.report import Model


class SpeedPicture(Model):
    pass
