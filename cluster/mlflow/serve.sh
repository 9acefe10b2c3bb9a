#!/usr/bin/env bash
# An MLflow server that asks for a login, and keeps the artifacts itself so that clients need no other credentials.
#
#   DATA                              a folder for the logins and, unless ARTIFACTS names a bucket, the artifacts
#   DATABASE                          a SQLAlchemy address; by default a SQLite file in DATA
#   HOST_NAMES                        the names and addresses that clients and browsers use, with commas between them
#   MLFLOW_AUTH_ADMIN_PASSWORD        that of the user `admin`, at least 12 characters; read at the first start
#   MLFLOW_FLASK_SERVER_SECRET_KEY    any long random text
#
# Arguments go to `mlflow server`. It listens on loopback, unless they say otherwise.
set -euo pipefail

mkdir -p "${DATA:?Set DATA to a folder}"
cd "$DATA"
export MLFLOW_BACKEND_STORE_URI="${DATABASE:-sqlite:///mlflow.db}"
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI='' MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false

# A list of hosts replaces MLflow's own, so that is repeated here: loopback and the private networks.
hosts=${MLFLOW_SERVER_ALLOWED_HOSTS:-$(printf '%s,' {localhost,127.0.0.1,0.0.0.0}{,':*'} '[::1]' '[[]::1]:*' \
  {10,192.168,172.{16..31}}'.*')}
origins=${MLFLOW_SERVER_CORS_ALLOWED_ORIGINS:-}
read -ra names <<<"$(tr ',[:upper:]' ' [:lower:]' <<<"${HOST_NAMES:-}")"
for name in ${names[@]+"${names[@]}"}; do
  if [[ ! $name =~ ^[a-z0-9._-]+$ ]]; then
    echo "HOST_NAMES has '$name'. Give plain names or IPv4 addresses, with no scheme, port or wildcard." >&2
    exit 1
  fi
  # Any port, since Docker or a proxy may publish another. MLflow's pages cannot list runs unless their origin is named.
  hosts="${hosts%,},$name,$name:*"
  origins="$origins,http://$name,http://$name:*,https://$name,https://$name:*"
done
export MLFLOW_SERVER_ALLOWED_HOSTS=${hosts%,} MLFLOW_SERVER_CORS_ALLOWED_ORIGINS=${origins#,}

exec mlflow server --app-name basic-auth --artifacts-destination "${ARTIFACTS:-$PWD/artifacts}" "$@"
