# An MLflow server with PostgreSQL for the runs and a volume for the artifacts. In this folder:
#
#   export DATABASE_PASSWORD=... ADMIN_PASSWORD=... SECRET_KEY=...
#   LISTEN=10.0.0.5 HOST_NAMES=mlflow.internal docker compose up --detach
#
# LISTEN is this machine's address in the cluster's private network; without it, only this machine can connect.
# HOST_NAMES lists the names by which it is reached, with commas between them; any other name is refused. The login
# travels unencrypted, so put a TLS proxy in front if that network is not yours alone.
services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?letters and digits}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 5s
  mlflow:
    build: .
    restart: unless-stopped
    depends_on:
      database: {condition: service_healthy}
    command: [--host, 0.0.0.0, --port, "5000"]  # Inside the container. `ports` decides who can reach it.
    ports: ["${LISTEN:-127.0.0.1}:5000:5000"]
    environment:
      DATA: /data
      DATABASE: postgresql+psycopg://mlflow:${DATABASE_PASSWORD}@database/mlflow
      ARTIFACTS: ${ARTIFACTS:-}  # Or s3://... or gs://...
      HOST_NAMES: ${HOST_NAMES:-},${LISTEN:-}
      MLFLOW_AUTH_ADMIN_PASSWORD: ${ADMIN_PASSWORD:?at least 12 characters}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${SECRET_KEY:?any long random text}
    volumes: [data:/data]
volumes:
  database:
  data:
