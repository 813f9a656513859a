# The five services on one machine: docker compose --file deploy/compose.yaml up --build
# It asks for no token, so its ports are on loopback.
name: reach

x-settings: &settings
  REACH_INSECURE: "1"
  DATABASE_URL: postgres://reach:compose@postgres/reach
  REDIS_URL: redis://redis:6379
  REACH_REGISTRY_URL: http://reach-registry:8080
  REACH_TRACKER_URL: http://reach-protocol-tracker:8080
  REACH_ROUTER_URL: http://reach-router:8080
  REACH_SCHEDULER_URL: http://reach-scheduler:8080
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318

x-service: &service
  environment: *settings
  read_only: true
  restart: unless-stopped
  stop_grace_period: 35s

services:
  reach-registry:
    <<: *service
    build: {context: .., dockerfile: deploy/Dockerfile, target: reach-registry}
  reach-protocol-tracker:
    <<: *service
    build: {context: .., dockerfile: deploy/Dockerfile, target: reach-protocol-tracker}
  reach-router:
    <<: *service
    build: {context: .., dockerfile: deploy/Dockerfile, target: reach-router}
  reach-scheduler:
    <<: *service
    build: {context: .., dockerfile: deploy/Dockerfile, target: reach-scheduler}
  reach-gateway:
    <<: *service
    build: {context: .., dockerfile: deploy/Dockerfile, target: reach-gateway}
    ports: ["127.0.0.1:8080:8080"]

  postgres:
    image: postgres:17
    environment: {POSTGRES_USER: reach, POSTGRES_PASSWORD: compose}
    volumes: ["postgres:/var/lib/postgresql/data"]
  redis:
    image: redis:7
    command: [--save, ""]

  jaeger:
    image: jaegertracing/jaeger:2.10.0
    ports: ["127.0.0.1:16686:16686"]
  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: ["./prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]
  grafana:
    image: grafana/grafana:12.1.1
    environment: {GF_AUTH_ANONYMOUS_ENABLED: "true"}
    volumes: ["./grafana:/etc/grafana/provisioning:ro"]
    ports: ["127.0.0.1:3000:3000"]

volumes:
  postgres:
