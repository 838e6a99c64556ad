# From the checkout: docker build -f docker/Dockerfile --target cpu -t infomlp:cpu .
# BASE is any Debian image with Python 3.14 and its venv module; for the cuda target, with its headers too.
ARG BASE=python:3.14-slim-trixie
ARG TORCH=2.16.0

FROM ${BASE} AS dependencies
ENV PATH=/opt/infomlp/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
COPY docker/requirements.txt /tmp/
RUN python3 -m venv /opt/infomlp && pip install --no-deps -r /tmp/requirements.txt

FROM dependencies AS wheel
COPY pyproject.toml README.md LICENSE /src/
COPY jobs /src/jobs
COPY pipeline /src/pipeline
COPY storage /src/storage
RUN pip wheel --no-deps --wheel-dir /dist /src

FROM dependencies AS cpu-environment
ARG TORCH
ARG TORCH_SOURCE="--index-url https://download.pytorch.org/whl/cpu"
RUN pip install --no-deps ${TORCH_SOURCE} torch==${TORCH}
COPY --from=wheel /dist /dist
RUN pip install --no-deps /dist/*.whl && pip check

# torch's own wheel brings the CUDA libraries, at versions that it pins. The host supplies the driver.
FROM dependencies AS cuda-environment
ARG TORCH
RUN pip install -c /tmp/requirements.txt torch==${TORCH}
COPY --from=wheel /dist /dist
RUN pip install --no-deps /dist/*.whl && pip check

FROM ${BASE} AS runtime
RUN useradd --create-home --uid 1000 infomlp && install -d -o infomlp /data
ENV PATH=/opt/infomlp/bin:$PATH NUMBA_CACHE_DIR=/home/infomlp/.numba RAY_USAGE_STATS_ENABLED=0
COPY jobs /opt/jobs
WORKDIR /data
CMD ["infomlp", "--help"]

FROM runtime AS cuda
# Triton compiles a small launcher when diffusion first runs on a GPU.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=cuda-environment /opt/infomlp /opt/infomlp
USER 1000

FROM runtime AS cpu
COPY --from=cpu-environment /opt/infomlp /opt/infomlp
USER 1000
