# Laneway's images. docs/deployment.md has the arguments for the CPU, and for CUDA 12.
#   docker build -t laneway .
#   docker build -t laneway:torch --target torch .
#   docker build -t laneway:python --target python .

# Both must be of one release of Debian or Ubuntu.
ARG BUILD_IMAGE=nvidia/cuda:13.0.2-devel-ubuntu24.04
ARG RUN_IMAGE=nvidia/cuda:13.0.2-runtime-ubuntu24.04

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY scripts/setup.sh scripts/
RUN scripts/setup.sh package
COPY . .
ARG CUDA_ARCH=all
ARG CMAKE_FLAGS
ARG JOBS
RUN make package

FROM build AS build-torch
# Arguments for `pip install`.
ARG TORCH=torch==2.11.0
RUN apt-get update -q && apt-get install -q -y --no-install-recommends python3-venv ca-certificates \
    && python3 -m venv /opt/torch && /opt/torch/bin/pip install --no-cache-dir --no-compile ${TORCH}
RUN make torch PYTHON=/opt/torch/bin/python

# The package again, now with the onnx handler, whose header CMake fetches with micromamba.
FROM build AS build-onnx
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
RUN apt-get update -q && apt-get install -q -y --no-install-recommends ca-certificates \
    && make package && test -f build/lib/laneway/onnx-handler.so

FROM ${RUN_IMAGE} AS server
RUN --mount=type=bind,from=build,source=/src/build/packages,target=/packages \
    apt-get update -q \
    && DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-install-recommends tini /packages/*.deb \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /tmp --no-create-home laneway
# With `compute`, nvidia-container-toolkit brings the driver's MPS programs too.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
EXPOSE 8000 8001 8002
HEALTHCHECK --interval=5s --timeout=10s --start-period=10m CMD ["laneway", "status", "--ready"]
# Unless this is stated, Docker takes any signal for a stop, and no longer restarts the container.
STOPSIGNAL SIGTERM
# tini passes signals on, and reaps what an MPS daemon leaves.
ENTRYPOINT ["tini", "-s", "--", "laneway"]
CMD ["serve", "--listen", "0.0.0.0:8001", "--http", "0.0.0.0:8000", "--metrics", "0.0.0.0:8002"]

# The handler finds PyTorch's libraries where they were at its build. It needs no Python.
FROM server AS torch
COPY --from=build-torch /opt/torch/lib /opt/torch/lib
COPY --from=build-torch /src/build/lib/laneway/torch-*.so /usr/lib/laneway/

# Python models run in this interpreter, and ONNX models in its ONNX Runtime.
FROM server AS python
# Arguments for `pip install`. Add what your models import.
ARG PYTHON_PACKAGES="numpy onnxruntime-gpu[cuda,cudnn]"
USER root
RUN --mount=type=bind,from=build-onnx,source=/src/build/packages,target=/packages \
    apt-get update -q \
    && DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-install-recommends --reinstall \
        python3-venv ca-certificates /packages/*.deb \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/python && /opt/python/bin/pip install --no-cache-dir ${PYTHON_PACKAGES}
ENV LANEWAY_PYTHON=/opt/python/bin/python
USER 10001:10001

# The last stage is the default target.
FROM server
