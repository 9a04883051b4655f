# From the repository's root: docker build -f deploy/Dockerfile -t stream-detector .
FROM python:3.11-slim

COPY pyproject.toml README.md /src/
COPY stream_detector /src/stream_detector
COPY simulator /src/simulator
RUN python -m venv /opt/stream-detector \
    && /opt/stream-detector/bin/pip install --no-cache-dir "/src[ui]" \
    && install -d -o 10001 -g 10001 /data

# Kernels are compiled at the first start, for the processor that runs them. Only /tmp need be
# writable, and /data with --state or a file sink.
ENV PATH=/opt/stream-detector/bin:$PATH XDG_CACHE_HOME=/tmp/cache
USER 10001:10001
WORKDIR /data
EXPOSE 8000
ENTRYPOINT ["stream-detector"]
CMD ["--help"]
