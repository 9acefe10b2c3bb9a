#!/usr/bin/env bash
# A one-node Ray cluster on loopback, for trying `ray job submit`. It runs until Ctrl-C.
# Arguments go to `ray start`, for example: cluster/local.sh --num-cpus 4
set -euo pipefail

export RAY_USAGE_STATS_ENABLED=0 RAY_GRAFANA_HOST=DISABLED RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0

# Authentication stays on. `ray job submit` finds this token by itself.
ray get-auth-token --generate >/dev/null
export RAY_AUTH_TOKEN_PATH="${RAY_AUTH_TOKEN_PATH:-$HOME/.ray/auth_token}"
export DIST_DIGNN_HOME="${DIST_DIGNN_HOME:-$HOME/.dist-dignn}"

# Unless HOME holds this file, Ray asks cloud metadata addresses where it is running.
export HOME="$DIST_DIGNN_HOME/local-cluster"
mkdir -p "$HOME"
echo '{}' >"$HOME/ray_bootstrap_config.yaml"

exec ray start --head --block --node-ip-address 127.0.0.1 --dashboard-host 127.0.0.1 "$@"
