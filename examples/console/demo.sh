#!/usr/bin/env bash
# Starts this example in a local Envoy, sends it some requests, and serves the console. Ctrl-C stops both.
# The arguments are passed on to `postern ui`.
set -euo pipefail

postern="${POSTERN_BIN:-postern}"
example="$(dirname "$0")"
log="$(mktemp)"
"$postern" run -f "$example" --port 0 > "$log" 2>&1 &
servers=($!)
trap 'kill "${servers[@]}" 2> /dev/null; wait; rm "$log"' EXIT

until url="$(sed -n 's/^ready //p' "$log")" && [[ -n "$url" ]]; do
  kill -0 "${servers[0]}" 2> /dev/null || { cat "$log" >&2 && exit 1; }
  sleep 0.1
done

# send COUNT HOST PATH [KEY]
send() {
  curl --silent --noproxy '*' --header "Host: $2" ${4:+--header "Authorization: Bearer $4"} "$url$3?page=[1-$1]" > /dev/null
}

send 31 toys.example.com /toys demo-acme-key
send 54 toys.example.com /toys demo-globex-key
send 7 toys.example.com /admin demo-staff-key
send 2 toys.example.com /admin demo-acme-key
send 3 toys.example.com /toys a-wrong-key
send 12 toys.example.com /status
send 1 billing.example.com /invoices

echo "Envoy is enforcing $example at $url. Open the console at the address below."
"$postern" ui -f "$example" "$@" &
servers+=($!)
wait $!
