# From the repository's root:
#   docker build -f docker/Dockerfile --target cpu|cuda|training -t meltwatch:cpu .
FROM python:3.12-slim-bookworm AS base
# USB3 Vision producers need libusb.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libusb-1.0-0 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /tmp --shell /usr/sbin/nologin meltwatch \
    && install -d -o meltwatch -g meltwatch /data
ENV HOME=/tmp PYTHONUNBUFFERED=1 PYTHONFAULTHANDLER=1
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /data
ENTRYPOINT ["meltwatch"]
CMD ["run"]

FROM base AS training
# PyPI's torch brings CUDA. To build without, name PyTorch's CPU index here.
ARG TORCH_INDEX
RUN --mount=target=/src \
    pip install ${TORCH_INDEX:+--extra-index-url "$TORCH_INDEX"} "/src[pretrained]"
USER 10001:10001
CMD ["--help"]

# CUDA and cuDNN come as wheels; the NVIDIA Container Toolkit supplies the driver.
FROM base AS cuda
RUN --mount=target=/src pip install "/src[cuda,opcua]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001

# Most of ONNX Runtime's wheel is its CUDA provider, which cannot run here.
FROM base AS cpu
RUN --mount=target=/src pip install "/src[opcua]" \
    && find /usr/local/lib -name 'libonnxruntime_providers_cuda.so' -delete
USER 10001:10001
