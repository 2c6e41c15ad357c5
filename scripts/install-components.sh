#!/usr/bin/env bash
# Installs the programs that the tests in test/real run, each in a folder of its own, and prints the parent folder.
# Packages are only unpacked, so no service starts. Chromium needs too many libraries for that: if it is not on the PATH,
# it is installed system-wide.
#
# Usage: scripts/install-components.sh [COMPONENT...]
set -euo pipefail

root=${POOLSCALE_COMPONENTS:-${XDG_CACHE_HOME:-$HOME/.cache}/poolscale/components}
components=(chromium network docker registry sshd moto kubernetes helm cni nomad prometheus gitea compose systemd mongodb machine)

install_network() { unpack_debian iproute2 tini; }
install_docker() { unpack_debian docker.io containerd runc tini busybox-static; }
install_cni() { unpack_debian containernetworking-plugins; }
install_registry() { unpack_debian docker-registry; }
install_sshd() { unpack_debian openssh-server; }
install_prometheus() { unpack_debian prometheus; }
install_chromium() {
  command -v chromium >/dev/null && return
  apt-get -qq update
  DEBIAN_FRONTEND=noninteractive apt-get -qq install --yes --no-install-recommends chromium fonts-liberation </dev/null
}
install_moto() {
  micromamba create --yes --quiet --prefix "$target/env" --channel conda-forge --override-channels moto=5.1
  # Only the server goes on the PATH, not the Python and OpenSSL that come with it.
  mkdir "$target/bin"
  ln -s ../env/bin/moto_server "$target/bin"
}
install_kubernetes() {
  micromamba create --yes --quiet --prefix "$target/env" --channel conda-forge --override-channels \
    kubernetes-server=1.34 etcd
  mkdir "$target/bin"
  ln -s ../env/bin/{etcd,kube-apiserver,kube-scheduler,kube-controller-manager} "$target/bin"
}
install_helm() {
  micromamba create --yes --quiet --prefix "$target/env" --channel conda-forge --override-channels \
    kubernetes-helm=4 kubernetes-client=1.34
  mkdir "$target/bin"
  ln -s ../env/bin/{helm,kubectl} "$target/bin"
}
install_mongodb() {
  # The series on either side of the embedded database's. They stay off the PATH.
  for series in 7.0 8.3; do
    micromamba create --yes --quiet --prefix "$target/$series" --channel conda-forge --override-channels "mongodb=$series"
  done
}
install_nomad() {
  micromamba create --yes --quiet --prefix "$target/env" --channel conda-forge --override-channels nomad=1.11
  mkdir "$target/bin"
  ln -s ../env/bin/nomad "$target/bin"
}
install_gitea() {
  micromamba create --yes --quiet --prefix "$target/env" --channel conda-forge --override-channels gitea=1.25
  mkdir "$target/bin"
  ln -s ../env/bin/gitea "$target/bin"
}
install_compose() {
  micromamba create --yes --quiet --prefix "$target/env" --channel conda-forge --override-channels docker-compose=5
  mkdir "$target/bin"
  ln -s ../env/bin/docker-compose "$target/bin"
}
install_systemd() {
  # Only the checker goes on the PATH, and its libraries stay out of the other components' way.
  target=$target/root unpack_debian systemd libsystemd-shared
  mkdir "$target/bin"
  cat >"$target/bin/systemd-analyze" <<'END'
#!/usr/bin/env bash
root=$(dirname "$0")/../root
libraries=("$root"/usr/lib/*-linux-gnu{,/systemd})
IFS=:
LD_LIBRARY_PATH=${libraries[*]} SYSTEMD_UNIT_PATH=$root/lib/systemd/system:$root/usr/lib/systemd/system \
  exec "$root/usr/bin/systemd-analyze" "$@"
END
  chmod +x "$target/bin/systemd-analyze"
}
install_machine() {
  # `base` is a Debian 12 that boots, `mirror` has what user-data installs, and `docker` is a layer with Docker in place.
  local base=$target/base mirror=$target/mirror
  target=$scratch/tools unpack_debian mmdebstrap
  unshare --mount "$scratch/tools/usr/bin/mmdebstrap" --quiet --mode=root --variant=important --dpkgopt=force-unsafe-io \
    --include=systemd-sysv,dbus,cloud-init,openssh-server,ca-certificates,curl,sudo bookworm "$base"
  fetch() {
    apt-get -qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::State::status=$base/var/lib/dpkg/status" \
      -o "Dir::Cache=$scratch/cache" -o "Dir::Cache::archives=$mirror" -o Dir::Cache::pkgcache= -o Debug::NoLocking=1 \
      -o APT::Sandbox::User=root install --yes --download-only --no-install-recommends "$@"
  }
  mkdir -p "$mirror/partial" "$target"/{docker,work,merged}
  fetch docker.io apparmor
  unshare --mount sh -ec 'cd "$0"
    mount -t overlay overlay -o lowerdir=base,upperdir=docker,workdir=work merged
    mount --bind mirror merged/mnt; mount --rbind /dev merged/dev; mount -t proc proc merged/proc
    printf "#!/bin/sh\nexit 101\n" >merged/usr/sbin/policy-rc.d; chmod +x merged/usr/sbin/policy-rc.d
    env -i PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive chroot merged sh -c "dpkg --install /mnt/*.deb" >/dev/null
    rm merged/usr/sbin/policy-rc.d' "$target"
  rm -r "$target"/{work,merged}
  fetch containernetworking-plugins xz-utils
  for package in "$mirror"/*.deb; do
    dpkg-deb --field "$package"
    printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' "${package##*/}" "$(stat -c %s "$package")" "$(sha256sum <"$package" | cut -c -64)"
  done >"$mirror/Packages"
  rm -f "$base"/etc/apt/sources.list.d/* "$base"/etc/systemd/system/{timers,getty}.target.wants/*
  ln -s /dev/null "$base/etc/systemd/system/console-getty.service"
  : >"$base/etc/resolv.conf"
  : >"$base/etc/machine-id"
}

# Unpacks packages, and those of their dependencies that the system lacks, into $target.
unpack_debian() {
  local apt=(apt-get -qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch/cache"
    -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)")
  if [[ ! -d $scratch/lists ]]; then
    mkdir -p "$scratch/lists/partial" "$scratch/cache/archives/partial"
    "${apt[@]}" update
  fi
  "${apt[@]}" install --yes --download-only --reinstall --no-install-recommends "$@"
  for package in "$scratch"/cache/archives/*.deb; do
    dpkg-deb --extract "$package" "$target"
    rm "$package"
  done
}

# A component is installed again when its function changes, or when an earlier attempt did not finish.
ensure() {
  local target=$root/$1 recipe
  if ! recipe=$(declare -f "install_$1"); then
    echo "There is no component \"$1\". Choose from: ${components[*]}" >&2
    exit 2
  fi
  [[ -f $target/.recipe && $(<"$target/.recipe") == "$recipe" ]] && return
  echo "Installing $1 in $target"
  rm -rf "$target"
  mkdir "$target"
  "install_$1"
  echo "$recipe" >"$target/.recipe"
}

mkdir -p "$root"
root=$(realpath "$root")
exec 9>"$root/.lock"
flock 9
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

for component in "${@:-${components[@]}}"; do ensure "$component" >&2; done
echo "$root"
