# From the checkout: docker build -f docker/Dockerfile --target cpu -t infomlp:cpu .
# BASE is any Debian image with Python 3.14 and its venv module; for the cuda target, with its headers too.
ARG BASE=python:3.14-slim-trixie
ARG TORCH=2.16.0

FROM ${BASE} AS empty
ENV PATH=/opt/infomlp/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
COPY docker/requirements.txt /tmp/
RUN python3 -m venv /opt/infomlp

FROM empty AS dependencies
RUN pip install --no-deps -r /tmp/requirements.txt

FROM empty AS wheel
COPY pyproject.toml README.md LICENSE /src/
COPY jobs /src/jobs
COPY pipeline /src/pipeline
COPY storage /src/storage
RUN pip wheel --no-deps --wheel-dir /dist /src

FROM empty AS serve-environment
COPY pyproject.toml /tmp/
RUN pip install -c /tmp/requirements.txt --group /tmp/pyproject.toml:light
COPY --from=wheel /dist /dist
RUN pip install --no-deps /dist/*.whl && python -c "from infomlp.pipeline import predict, serve"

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

# Other containers and the host reach it from outside its own loopback, so it needs INFOMLP_TOKEN.
FROM runtime AS serve
COPY --from=serve-environment /opt/infomlp /opt/infomlp
USER 1000
EXPOSE 8000
HEALTHCHECK --start-period=2m CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/health')"]
CMD ["infomlp", "serve", "/data/model", "--store", "/data/store", "--host", "0.0.0.0"]

FROM runtime AS cuda
# Triton compiles a small launcher when diffusion first runs on a GPU.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=cuda-environment /opt/infomlp /opt/infomlp
USER 1000

FROM runtime AS cpu
COPY --from=cpu-environment /opt/infomlp /opt/infomlp
USER 1000
