# From the repository's root: docker build -f docker/gpu.Dockerfile -t hangtag-gpu:0.3.0 .
# Ubuntu 26.04's own Python is 3.14.
# Ubuntu drops superseded package versions, so pinning them would break the build.
# hadolint global ignore=DL3008
FROM nvidia/cuda:13.3.1-devel-ubuntu26.04 AS build
ENV HANGTAG_CACHE=/opt/hangtag/models
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-dev python3-venv \
    && rm -r /var/lib/apt/lists/*
COPY . /source
# pycuda has no wheels, and is compiled here against the toolkit.
RUN python3 -m venv /opt/hangtag \
    && /opt/hangtag/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[tensorrt]"
RUN /opt/hangtag/bin/hangtag engines build --for-gpu && rm -r "$HANGTAG_CACHE/hub"

FROM nvidia/cuda:13.3.1-runtime-ubuntu26.04
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 \
    && rm -r /var/lib/apt/lists/*
COPY --from=build /opt/hangtag /opt/hangtag
# A back end that is named is never swapped for the CPU.
ENV PATH=/opt/hangtag/bin:$PATH HANGTAG_CACHE=/opt/hangtag/models HOME=/tmp \
    HANGTAG_ENGINE_CACHE=/tmp/engines HANGTAG_BACKEND=tensorrt
USER 10001
ENTRYPOINT ["hangtag"]
