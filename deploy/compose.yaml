# Set POSTGRES_PASSWORD, FERNET_KEY (openssl rand -base64 32 | tr +/ -_) and DAGS_FOLDER, and then:
#   docker compose up --detach
#   docker compose run --rm web users create --username admin --role Admin
x-turnout: &turnout
  build: { context: .., dockerfile: deploy/Dockerfile }
  init: true
  restart: unless-stopped
  environment:
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql://turnout:${POSTGRES_PASSWORD:?}@postgres/turnout
    AIRFLOW__CORE__EXECUTOR: CeleryExecutor
    AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?}
    AIRFLOW__CORE__DAGS_FOLDER: /dags
    AIRFLOW__CELERY__BROKER_URL: redis://redis:6379/0
  volumes: ["${DAGS_FOLDER:?}:/dags:ro"]
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_started }

services:
  postgres:
    image: postgres:17
    environment: { POSTGRES_USER: turnout, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?}" }
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck: { test: [CMD, pg_isready, --host, 127.0.0.1], interval: 2s }
  redis:
    image: redis:8
  scheduler:
    <<: *turnout
    command: scheduler
    deploy: { replicas: 2 }
  worker:
    <<: *turnout
    command: celery worker
    stop_grace_period: 1h
    deploy: { replicas: 2 }
  web:
    <<: *turnout
    command: api-server --host 0.0.0.0
    ports: ["127.0.0.1:8080:8080"]

volumes:
  postgres:
