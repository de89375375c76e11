"""Search and tags, short listings of models, notes on promotions, and counts of served rows."""

import json

import sqlalchemy as sa
from alembic import op

from service.store.listing import search_text
from service.store.models import listing_of

revision = "0002"
down_revision = "0001"

DOCUMENTS = {"datasets": "description", "jobs": "request", "models": "summary"}


def upgrade() -> None:
    for table in DOCUMENTS:
        op.add_column(table, sa.Column("search_text", sa.Text, nullable=False, server_default=""))
    op.add_column("jobs", sa.Column("warnings", sa.Text))
    op.add_column("models", sa.Column("listing", sa.Text))
    op.add_column("models", sa.Column("relabelled_at", sa.Double))
    # Alembic would add the key in a second statement, which SQLite does not have.
    op.execute("ALTER TABLE models ADD COLUMN fingerprints_blob_id VARCHAR REFERENCES blobs (id)")
    op.create_index("ix_models_fingerprints_blob_id", "models", ["fingerprints_blob_id"])
    op.create_index("ix_models_dataset_id", "models", ["dataset_id"])
    op.add_column("alias_moves", sa.Column("comment", sa.Text))
    op.add_column("alias_moves", sa.Column("job_id", sa.String))
    op.add_column(
        "alias_moves",
        sa.Column("rolled_back", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    op.create_table(
        "tags",
        sa.Column("owner_id", sa.String, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True, index=True),
        sa.Column("value", sa.Text, nullable=False),
    )
    op.create_table(
        "served_days",
        sa.Column(
            "model_id", sa.String, sa.ForeignKey("models.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("day", sa.BigInteger, primary_key=True, index=True),
        sa.Column("counts", sa.LargeBinary, nullable=False),
        sa.Column("reference", sa.LargeBinary, nullable=False),
    )
    for table, column in DOCUMENTS.items():
        fill(table, column)


def fill(name: str, column: str) -> None:
    """Derives the new columns, a row at a time, since one document can take megabytes."""
    connection = op.get_bind()
    table = sa.table(name, *map(sa.column, ("sequence", column, "search_text", "listing")))
    for sequence in connection.scalars(sa.select(table.c.sequence)).all():
        row = table.c.sequence == sequence
        document = json.loads(
            connection.execute(sa.select(table.c[column]).where(row)).scalar_one()
        )
        values = {"search_text": search_text(document)}
        if name == "models" and (listing := listing_of(document)):
            values["listing"] = json.dumps(listing, separators=(",", ":"))
        connection.execute(sa.update(table).where(row).values(values))
