# `web` has no torch, and a worker has no Django. `cpu-worker` is `worker` without CUDA.
FROM python:3.12-slim AS base
ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1
RUN useradd --create-home --uid 1000 consortium && install -d -o consortium /data \
    && install -d -o consortium /run/consortium \
    && install -d -o consortium -m 700 /keys /backups
WORKDIR /home/consortium
COPY pyproject.toml requirements.lock README.md LICENSE /source/
COPY consortium /source/consortium
COPY workers /source/workers
COPY fixtures /source/fixtures

FROM base AS web
RUN pip install --constraint /source/requirements.lock "/source[web]"
USER consortium
ENV CONSORTIUM_HOME=/data
EXPOSE 8000
CMD ["consortium", "serve", "--bind", "0.0.0.0:8000"]

FROM base AS cpu-worker
RUN pip install uv && uv pip install --system --no-cache --torch-backend cpu \
    --constraint /source/requirements.lock "/source[worker]"
USER consortium
ENV CONSORTIUM_WORKER_HOME=/data
CMD ["consortium-worker", "start"]

FROM base AS worker
RUN pip install --constraint /source/requirements.lock "/source[worker]"
USER consortium
ENV CONSORTIUM_WORKER_HOME=/data
CMD ["consortium-worker", "start"]
