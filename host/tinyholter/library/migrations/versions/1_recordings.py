"""Create the tables for recordings, their journals and the search caches."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "recordings",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("session", sa.Text, nullable=False, unique=True),
        sa.Column("origin", sa.Text, nullable=False, index=True),
        sa.Column("patient", sa.Text),
        sa.Column("source", sa.JSON),
        sa.Column("summary", sa.JSON, nullable=False),
        sa.Column("types", sa.LargeBinary),
    )
    child_tables: dict[str, list[sa.schema.SchemaItem]] = {
        "records": [
            sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
            sa.Column("data", sa.LargeBinary, nullable=False),
        ],
        "profiles": [sa.Column("profile", sa.Text, nullable=False)],
        "paper_patterns": [sa.Column("pattern", sa.Text, nullable=False)],
    }
    for table, columns in child_tables.items():
        foreign_key = sa.ForeignKey("recordings.number", ondelete="CASCADE")
        key = sa.Column("recording", sa.Integer, foreign_key, primary_key=True, autoincrement=False)
        op.create_table(table, key, *columns)
