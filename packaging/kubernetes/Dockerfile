# Build it in a folder that holds the package from `make deb`.
FROM debian:12-slim
COPY gpuhandle-trace_*.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/gpuhandle-trace_*.deb \
    && rm -rf /tmp/*.deb /var/lib/apt/lists/*
ENTRYPOINT ["gpuhandled"]
