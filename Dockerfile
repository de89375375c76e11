# Any Debian-like image with Python 3.11 or later and its venv module will do.
ARG BASE_IMAGE=docker.io/library/python:3.13.7-slim-bookworm

FROM ${BASE_IMAGE} AS build
RUN python3 -m venv /opt/forest
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY migrations migrations
COPY service service
RUN /opt/forest/bin/pip install --no-cache-dir --constraint constraints.txt '.[dask,onnx]'

FROM ${BASE_IMAGE}
RUN groupadd --gid 10001 forest \
    && useradd --uid 10001 --gid forest --create-home forest \
    && install -d -o forest -g forest /data
COPY --from=build /opt/forest /opt/forest
ENV PATH=/opt/forest/bin:$PATH \
    NUMBA_CACHE_DIR=/home/forest/kernels
USER 10001:10001
# Without FOREST_DATABASE_URL, the SQLite file lands here.
WORKDIR /data
RUN forest-service compile
EXPOSE 8000
# Not /health/ready: while the database is away, loaded models go on predicting.
HEALTHCHECK --interval=10s --timeout=5s --start-period=3m \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health/live'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["forest-service", "serve", "--host", "0.0.0.0"]
