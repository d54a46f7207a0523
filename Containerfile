# A sidecar that records another container's X display. See docs/containers.md.
ARG BASE=docker.io/library/debian:trixie-slim

FROM $BASE AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev python3-dev python3-venv
COPY . /source
RUN python3 -m venv /opt/recorder && /opt/recorder/bin/pip install --no-cache-dir /source

FROM $BASE
RUN apt-get update && apt-get install -y --no-install-recommends python3 libxcb1 libpulse0 libxkbcommon-x11-0 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/recorder /opt/recorder
ENV PATH=/opt/recorder/bin:$PATH DISPLAY=:99 RECORDER_WAIT=60s
WORKDIR /videos
ENTRYPOINT ["recorder"]
CMD ["record", "."]
