"""Blobs, datasets, jobs, models and aliases."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def create_listed_table(name: str, *columns: sa.Column) -> None:
    op.create_table(
        name,
        sa.Column("sequence", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("created_at", sa.Double, nullable=False),
        *columns,
    )


def upgrade() -> None:
    op.create_table(
        "blobs",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("size_bytes", sa.BigInteger, nullable=False),
        sa.Column("checksum", sa.BigInteger, nullable=False),
        sa.Column("expires_at", sa.Double, index=True),
    )
    op.create_table(
        "blob_chunks",
        sa.Column("blob_id", sa.String, sa.ForeignKey("blobs.id"), primary_key=True),
        sa.Column("position", sa.BigInteger, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        # Postgres's compression would take longer than the rest of the write.
        op.execute("ALTER TABLE blob_chunks ALTER COLUMN data SET STORAGE EXTERNAL")
        # By default, space is reclaimed only once a fifth of the table is dead.
        op.execute("ALTER TABLE blob_chunks SET (toast.autovacuum_vacuum_scale_factor = 0.01)")
    create_listed_table(
        "datasets",
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("blob_id", sa.String, sa.ForeignKey("blobs.id"), nullable=False, index=True),
        sa.Column("size_bytes", sa.BigInteger, nullable=False),
        sa.Column("description", sa.Text, nullable=False),
    )
    create_listed_table(
        "jobs",
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("idempotency_digest", sa.String, unique=True),
        sa.Column("dataset_id", sa.String, nullable=False),
        sa.Column("holdout_dataset_id", sa.String),
        sa.Column("alias", sa.String),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("attempt", sa.BigInteger, nullable=False),
        sa.Column("handed_back", sa.BigInteger, nullable=False),
        sa.Column("worker", sa.String),
        sa.Column("lease_expires_at", sa.Double),
        sa.Column("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.Column("model_id", sa.String),
        sa.Column("error", sa.Text),
        sa.Column("request", sa.Text, nullable=False),
    )
    op.create_index("ix_jobs_status_sequence", "jobs", ["status", "sequence"])
    create_listed_table(
        "models",
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("job_id", sa.String),
        sa.Column("dataset_id", sa.String),
        sa.Column(
            "archive_blob_id", sa.String, sa.ForeignKey("blobs.id"), nullable=False, index=True
        ),
        sa.Column("oob_blob_id", sa.String, sa.ForeignKey("blobs.id"), index=True),
        sa.Column("size_bytes", sa.BigInteger, nullable=False),
        sa.Column("summary", sa.Text, nullable=False),
        sa.Column("details", sa.Text, nullable=False),
    )
    create_listed_table(
        "aliases",
        sa.Column("name", sa.String, nullable=False, unique=True),
        sa.Column("model_id", sa.String, sa.ForeignKey("models.id"), nullable=False, index=True),
        sa.Column("updated_at", sa.Double, nullable=False),
    )
    create_listed_table(
        "alias_moves",
        sa.Column(
            "name",
            sa.String,
            sa.ForeignKey("aliases.name", ondelete="CASCADE"),
            nullable=False,
            index=True,
        ),
        sa.Column("model_id", sa.String, nullable=False),
    )
