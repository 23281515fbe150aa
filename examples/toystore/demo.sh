#!/usr/bin/env bash
# Starts this example in a local Envoy, shows one request for each verdict, and stops.
set -euo pipefail

postern="${POSTERN_BIN:-postern}"
example="$(dirname "$0")"
log="$(mktemp)"
"$postern" run -f "$example" --port 0 > "$log" 2>&1 &
gateway=$!
trap 'kill "$gateway" 2> /dev/null; wait; rm "$log"' EXIT

until url="$(sed -n 's/^ready //p' "$log")" && [[ -n "$url" ]]; do
  kill -0 "$gateway" 2> /dev/null || { cat "$log" >&2 && exit 1; }
  sleep 0.1
done
echo "Envoy is enforcing $example at $url."

# send PATH [KEY]: prints the reply's head and body.
send() {
  curl --silent --include --noproxy '*' ${2:+--header "Authorization: APIKEY $2"} "$url$1" | tr -d '\r'
}

# show STATUS TITLE PATH [KEY]: fails unless the reply has that status.
show() {
  local reply status reason header="-H 'Authorization: APIKEY ${4:-}'"
  reply="$(send "$3" "${4:-}")"
  status="$(sed -n '1s/^HTTP[^ ]* //p' <<< "$reply")"
  reason="$(sed -n -e 's/^x-postern-reason: //p' -e 's/.*"x-user":"\([^"]*\)".*/the key is valid, so the backend got x-user: \1/p' <<< "$reply")"
  printf '\n%s\n  $ curl -i %shttp://127.0.0.1:8080%s\n  %s: %s\n' "$2" "${4:+$header }" "$3" "$status" "$reason"
  [[ "$status" == "$1 "* ]] || { echo "error: expected $1" >&2 && exit 1; }
}

show 200 "With a customer's key:" /toys demo-customer-key
show 401 "With no key:" /toys
show 403 "With a customer's key, on the admin path:" /admin demo-customer-key
for _ in 2 3; do send /toys demo-customer-key > /dev/null; done
show 429 "The same customer's fourth request in a minute:" /toys demo-customer-key

printf '\nThe demo has ended. To keep it running on port 8080, and repeat these commands: make run\n'
