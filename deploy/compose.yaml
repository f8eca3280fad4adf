# Laneway on the first GPU, with Prometheus and Grafana. The dashboard is at http://127.0.0.1:3000.
#   docker compose --profile load up
name: laneway

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  laneway:
    <<: *confined
    image: laneway
    pull_policy: build
    build:
      context: ..
      target: ${LANEWAY_TARGET:-server}
      # From the environment, where they are set.
      args: [CUDA_ARCH, BUILD_IMAGE, RUN_IMAGE, TORCH, PYTHON_PACKAGES]
    command: [serve, --config, /etc/laneway/laneway.yaml, --device, cuda]
    ports: ["127.0.0.1:8000:8000", "127.0.0.1:8001:8001", "127.0.0.1:8002:8002"]
    volumes: ["./config:/etc/laneway:ro"]
    read_only: true
    tmpfs: ["/tmp:exec,mode=1777"] # A .pt2 package is unpacked here, and loaded as a library.
    shm_size: 1gb # For MPS.
    stop_grace_period: 35s # Longer than the server's drain.
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.1
    environment: # Anyone on this host may look, and nobody can log in.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/laneway.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]

  # The cheap model alone, then beside each heavy one for 30 s. It is restarted when it ends.
  load:
    <<: *confined
    profiles: [load]
    image: laneway
    pull_policy: never
    command: [bench, --target, "laneway:8001", --heavy, "dense,nbody,search", --count, "60000"]
    healthcheck: {disable: true}
    depends_on:
      laneway: {condition: service_healthy}

volumes:
  prometheus:
