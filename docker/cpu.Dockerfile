# From the repository's root: docker build -f docker/cpu.Dockerfile -t hangtag-cpu:0.3.0 .
FROM python:3.14-slim-trixie AS build
ENV HANGTAG_CACHE=/opt/hangtag/models
COPY . /source
RUN python -m venv /opt/hangtag \
    && /opt/hangtag/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source
RUN /opt/hangtag/bin/hangtag engines build && rm -r "$HANGTAG_CACHE/hub"

FROM python:3.14-slim-trixie
COPY --from=build /opt/hangtag /opt/hangtag
ENV PATH=/opt/hangtag/bin:$PATH HANGTAG_CACHE=/opt/hangtag/models HOME=/tmp
USER 10001
ENTRYPOINT ["hangtag"]
