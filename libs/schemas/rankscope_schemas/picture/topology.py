from rankscope_schemas.report import Model


class TopologyPicture(Model):
    pass
