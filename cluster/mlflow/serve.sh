#!/usr/bin/env bash
# An MLflow server that asks for a login, and keeps the artifacts itself so that clients need no other credentials.
#
#   DATA                              a folder for the logins and, unless ARTIFACTS names a bucket, the artifacts
#   DATABASE                          a SQLAlchemy address; by default a SQLite file in DATA
#   MLFLOW_AUTH_ADMIN_PASSWORD        that of the user `admin`, at least 12 characters; read at the first start
#   MLFLOW_FLASK_SERVER_SECRET_KEY    any long random text
#
# Arguments go to `mlflow server`. It listens on loopback, unless they say otherwise.
set -euo pipefail

mkdir -p "${DATA:?Set DATA to a folder}"
cd "$DATA"
export MLFLOW_BACKEND_STORE_URI="${DATABASE:-sqlite:///mlflow.db}"
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI='' MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false

exec mlflow server --app-name basic-auth --artifacts-destination "${ARTIFACTS:-$PWD/artifacts}" "$@"
