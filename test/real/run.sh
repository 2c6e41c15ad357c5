#!/usr/bin/env bash
# Runs each test/real/*.test.ts whose name contains FILTER, in namespaces of its own.
# A file named *.online.test.ts needs the npm registry, so it alone keeps this machine's network.
#
# Usage: test/real/run.sh [FILTER [VITEST_OPTION...]]
# REAL_JOBS files run at a time, three by default. With TEST_REPORT_DIR set, each file's results are also written there as JSON.
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")/../.."

LONGEST='/(faults|install.online|docker-provisioner|kubernetes|boot|up|swarm-provisioner)\.test'
filter=${1:-}
options=("${@:2}")
files=()
for file in test/real/*.test.ts; do
  if [[ ${file##*/} == *"$filter"* ]]; then files+=("$file"); fi
done
if ((${#files[@]} == 0)); then
  echo "No file in test/real has \"$filter\" in its name." >&2
  exit 2
fi
if ((EUID != 0)); then
  echo 'These tests make network namespaces and start Docker engines. Run them as root.' >&2
  exit 1
fi

POOLSCALE_COMPONENTS=$(bash scripts/install-components.sh)
export POOLSCALE_COMPONENTS
# Nothing can be fetched from inside the namespaces, so a mongod is found now.
node --input-type=module --eval '(await (await import("./test/support/global-setup.mjs")).default())()'
if ((${#files[@]} > 1)); then
  # The longest first. A file's output is held until it ends, so that it stays in one piece.
  one='out=$(bash test/real/run.sh "${1##*/}" "${@:2}" 2>&1) || out+=$(printf "\nFailed: %s" "$1") failed=1; echo "$out"; exit "${failed:-0}"'
  { printf '%s\n' "${files[@]}" | grep -E "$LONGEST" || true; printf '%s\n' "${files[@]}" | grep -vE "$LONGEST" || true; } |
    xargs -P "${REAL_JOBS:-3}" -I{} bash -c "$one" - {} "${options[@]}" || exit 1
  exit 0
fi
for folder in "$POOLSCALE_COMPONENTS"/*/{,usr/}{s,}bin; do PATH=$folder:$PATH; done
for folder in "$POOLSCALE_COMPONENTS"/*/{,usr/}lib/*-linux-gnu; do
  export LD_LIBRARY_PATH=$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
done
unset "${!DOCKER_@}"

hub='' work=''

# The kernel ends a PID namespace's processes with its first one, and their mounts and networks go with them.
# That leaves the cgroups, which are named after the scratch folder, and the folder itself.
clean_up() {
  if [[ $hub ]]; then
    kill -KILL "$hub" 2>/dev/null || true
    wait "$hub" 2>/dev/null || true
  fi
  if [[ $work ]]; then
    for _ in {1..100}; do
      find /sys/fs/cgroup -depth -type d -path "*/${work##*/}-*" -delete 2>/dev/null && break
      sleep 0.1
    done
    rm -rf "$work"
  fi
  hub='' work=''
}
trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM HUP

run_file() {
  local report=() status=0
  if [[ ${TEST_REPORT_DIR:-} ]]; then
    mkdir -p "$TEST_REPORT_DIR"
    report=(--reporter=json --outputFile "$TEST_REPORT_DIR/real-$(basename "$1" .test.ts).json")
  fi
  # The path is short because it holds Unix sockets.
  work=$(mktemp -d /tmp/psreal-XXXXXX) || return
  local network=(--net) offline=(env --unset={{http,https,all}_proxy,{HTTP,HTTPS,ALL}_PROXY} bash test/real/support/hub.sh)
  if [[ $1 == *.online.test.ts ]]; then network=() offline=(); fi
  POOLSCALE_REAL_WORK=$work setpriv --pdeathsig KILL unshare "${network[@]}" --mount --pid --mount-proc --kill-child \
    tini -- "${offline[@]}" \
    node_modules/.bin/vitest run --mode real --reporter=verbose "${report[@]}" "${options[@]}" "$1" &
  hub=$!
  wait "$hub" || status=$?
  hub=''
  if ((status != 0)); then
    for log in "$work"/*/*.log; do tail --verbose --lines 8 "$log" | cut -c 1-240 >&2; done
  fi
  clean_up
  return "$status"
}

echo "${files[0]}"
run_file "${files[0]}" || exit 1
