#!/usr/bin/env bash
# Runs containerd and a kubelet on a host of the hub, from the settings in FOLDER. All else is read-only to them.
#
# Usage: node.sh FOLDER KUBELET [KUBELET_FLAG...]
set -euo pipefail
: "${POOLSCALE_REAL_WORK:?is not set; use npm run test:real}"
folder=$1

mount --bind "$folder" "$folder"
mount -o remount,bind,ro /
# Both have paths there that no setting moves.
mount -t tmpfs none /var/lib
mount -t tmpfs none /var/log
# Only the network's settings belong to this host's namespace.
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
# A kubelet insists on these, so it is shown files that have them.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  shown=$(mktemp -p "$folder")
  echo "${setting#*=}" >"$shown"
  mount --bind "$shown" "/proc/sys/${setting%=*}"
done

export TMPDIR=$folder
containerd --config "$folder/containerd.toml" >"$folder/containerd.log" 2>&1 &
trap 'kill $(jobs -p)' EXIT
until ctr --namespace k8s.io images import "$folder/image.tar" 2>/dev/null; do
  kill -0 $!
  sleep 0.2
done
"${@:2}" &
wait -n
