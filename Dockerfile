FROM python:3.11.13-slim-bookworm AS build
RUN python -m venv /opt/mmc-exporter
ENV PATH=/opt/mmc-exporter/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY requirements.lock .
# PyPI's torch brings gigabytes of CUDA. For an NVIDIA GPU: --build-arg TORCH_INDEX=https://pypi.org/simple
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-deps --index-url "$TORCH_INDEX" "$(grep -o '^torch==[0-9.]*' requirements.lock)"
COPY . .
RUN pip install --constraint requirements.lock '.[images]'

FROM python:3.11.13-slim-bookworm
COPY --from=build /opt/mmc-exporter /opt/mmc-exporter
RUN useradd --uid 10049 --user-group --create-home --home-dir /var/lib/mmc-exporter mmc
ENV PATH=/opt/mmc-exporter/bin:$PATH \
    NUMBA_CACHE_DIR=/var/lib/mmc-exporter/numba \
    HF_HOME=/var/lib/mmc-exporter/huggingface \
    HF_HUB_DISABLE_TELEMETRY=1
USER 10049:10049
WORKDIR /var/lib/mmc-exporter
EXPOSE 10049
# Basic auth also covers this path, and a refusal shows as well as a welcome that the server answers.
HEALTHCHECK --interval=15s --timeout=10s --start-period=5m CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 10049); c.request('GET', '/-/healthy'); assert c.getresponse().status in (200, 401)"]
ENTRYPOINT ["mmc-exporter"]
CMD ["serve", "--web.listen-address", ":10049"]
