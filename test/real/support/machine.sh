#!/usr/bin/env bash
# Boots systemd on a host of the hub, from the layers of a root file system. What it writes goes to FOLDER/upper.
# It is root on this kernel, so it is no security boundary: boot only this project's own user-data.
#
# Usage: machine.sh FOLDER CGROUP LAYER[:LAYER...]
set -euo pipefail
: "${POOLSCALE_REAL_WORK:?is not set; use npm run test:real}"
folder=$1

if (($$ != 1)); then
  # Cgroups of its own beneath the test's, which it then sees as the root.
  while IFS=: read -r _ controller path; do
    at=/sys/fs/cgroup/${controller#name=}
    if [[ ! $controller && -d $at/unified ]]; then at+=unified; fi
    mkdir "$at$path$2"
    if [[ $controller == cpuset ]]; then cp "$at$path"/cpuset.{cpus,mems} "$at$path$2"; fi
    echo $$ >"$at$path$2/cgroup.procs"
  done <<<"$(</proc/self/cgroup)"
  exec unshare --mount --ipc --cgroup --pid --kill-child bash "$0" "$@"
fi

# /proc is still the test's, so this is the number by which the test knows the machine's first process.
read -r pid _ </proc/self/stat
echo "$pid" >"$folder/init.pid"

mkdir -p "$folder"/{upper,work,root}
mount -t overlay overlay -o "lowerdir=$3,upperdir=$folder/upper,workdir=$folder/work" "$folder/root"
cd "$folder/root"
# An overlay can't be the upper layer of another.
for store in docker containerd; do
  mkdir -p "$folder/$store" "var/lib/$store"
  mount --bind "$folder/$store" "var/lib/$store"
done
# Of the kernel's settings, only the network's are the machine's own.
mount -t proc proc proc
mount --bind --read-only proc/sys proc/sys
mount --bind /proc/sys/net proc/sys/net
mount -t sysfs --read-only sysfs sys
mount -t tmpfs none sys/fs/cgroup
while read -r _ at type options _; do
  [[ $type == cgroup* && $at == /sys/* ]] || continue
  mkdir -p ".$at"
  mount -t "$type" -o "$options" none ".$at"
done <<<"$(</proc/mounts)"
mount -t tmpfs -o mode=755 none dev
cp -a /dev/{null,zero,full,random,urandom,tty} dev
mkdir dev/pts
mount -t devpts -o newinstance,ptmxmode=666 none dev/pts
touch dev/console
ln -s pts/ptmx dev/ptmx
ln -s console dev/kmsg

pivot_root . mnt
umount --lazy /mnt
mount --make-rshared /
exec env -i container=other /usr/bin/setpriv --bounding-set -sys_time,-sys_module,-sys_rawio,-syslog /sbin/init
