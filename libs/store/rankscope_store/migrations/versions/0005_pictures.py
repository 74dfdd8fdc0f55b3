"""What the pages draw."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("diagnoses", sa.Column("picture", sa.JSON))
