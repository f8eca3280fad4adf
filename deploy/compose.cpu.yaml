# The same with no GPU:
#   docker compose -f compose.yaml -f compose.cpu.yaml --profile load up
services:
  laneway:
    image: laneway:cpu
    build:
      args:
        BUILD_IMAGE: debian:12-slim
        RUN_IMAGE: debian:12-slim
        PYTHON_PACKAGES: ${PYTHON_PACKAGES:-numpy onnxruntime}
    command: [serve, --config, /etc/laneway/laneway.yaml, --device, cpu]
    deploy: !reset null

  load:
    image: laneway:cpu
    command: [bench, --target, "laneway:8001", --heavy, "dense,nbody,search", --count, "6000"]
