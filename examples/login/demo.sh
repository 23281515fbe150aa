#!/usr/bin/env bash
# Starts an OpenID provider, and a gateway that sends browsers to it. Ctrl-C stops both.
set -euo pipefail

example="$(dirname "$0")"
node "$example/../provider/provider.js" 9400 http://127.0.0.1:8080 http://localhost:8080 > /dev/null 2>&1 &
provider=$!
trap 'kill "$provider" 2> /dev/null; wait' EXIT

until curl --silent --fail --noproxy '*' --output /dev/null http://127.0.0.1:9400/.well-known/openid-configuration; do
  kill -0 "$provider" 2> /dev/null || { echo "error: the provider has not started; is port 9400 free?" >&2 && exit 1; }
  sleep 0.1
done

cat << 'END'
When the gateway is ready, open http://127.0.0.1:8080/reports?month=3 and log in with any name and any password.
The page shows what the backend got. Only the user `admin` may see /admin, and /oauth2/logout logs you out.

END
"${POSTERN_BIN:-postern}" run -f "$example" --log-all
