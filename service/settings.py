"""Configuration, read from `FOREST_*` environment variables."""

from typing import Annotated

from joblib import cpu_count
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

MIB = 1 << 20
# About what a number takes in an answer. Longer text counts as several values.
BYTES_PER_VALUE = 20
GIB = 1 << 30
# An alias or an id.
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$"
PATH_PATTERN = r"^(/[A-Za-z0-9_~-][A-Za-z0-9._~-]*)*$"


def _without_last_slash(path: str) -> str:
    return path.removesuffix("/")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FOREST_", env_ignore_empty=True, frozen=True)

    database_url: SecretStr = SecretStr("sqlite:///forest.db")
    # joblib's count honours CPU affinity and a container's quota.
    threads: PositiveInt = Field(default_factory=cpu_count)
    lease_seconds: PositiveFloat = 30
    # Training yields the CPU to predictions on the same machine.
    worker_niceness: Annotated[int, Field(ge=0, le=19)] = 10
    cache_bytes: PositiveInt = 2 * GIB
    access_log: bool = True
    # The prefix under which a proxy shows the service, such as /forest.
    root_path: Annotated[str, BeforeValidator(_without_last_slash), Field(pattern=PATH_PATTERN)] = (
        ""
    )

    api_keys: SecretStr = SecretStr("")
    predict_keys: SecretStr = SecretStr("")

    dask_scheduler: str | None = None

    # Limits on tables.
    max_upload_bytes: PositiveInt = 2 * GIB
    max_decoded_bytes: PositiveInt = 4 * GIB
    # How many times its own size a file may decode to, once that passes 512 MiB.
    max_expansion: PositiveInt = 200
    # A node holds its feature in 16 bits.
    max_columns: Annotated[int, Field(ge=1, le=65_535)] = 50_000
    max_json_depth: PositiveInt = 16

    # Limits on requests.
    max_prediction_bytes: PositiveInt = 256 * MIB
    max_request_bytes: PositiveInt = 4 * MIB
    max_parsed_bytes: PositiveInt = GIB
    max_answer_values: PositiveInt = 20_000_000
    max_work_seconds: PositiveFloat = 600
    max_explanation_seconds: PositiveFloat = 120
    max_stall_seconds: PositiveInt = 30
    max_heavy_requests: PositiveInt = 2
    max_waiting_requests: PositiveInt = 100
    max_queued_jobs: PositiveInt = 1_000

    # Limits on training. A leaf holds a class in 16 bits.
    max_classes: Annotated[int, Field(ge=2, le=65_535)] = 1_000
    max_members: PositiveInt = 10_000
    max_grid_trials: PositiveInt = 500
    max_polynomial_terms: PositiveInt = 2_000
    max_job_seconds: PositiveFloat = 6 * 3600
    max_model_bytes: PositiveInt = 4 * GIB
