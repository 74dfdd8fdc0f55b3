# shellcheck shell=sh
# What the other scripts share. They source it from the repository's root.

say() { echo "$*" >&2; }
die() { say "$*"; exit 2; }

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi
}

# Fails, without asking for a password, where there is no apt or no right to use it.
apt_install() {
  command -v apt-get >/dev/null && as_root true 2>/dev/null || return 1
  say "Installing $* with apt"
  as_root apt-get -qq update >&2 || true # one stale source must not stop the install
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "$@" >/dev/null
}

# Prints an interpreter's version, if it is new enough.
version_of() {
  "$1" -c 'import sys; sys.exit(1) if sys.version_info < (3, 11) else print("%d.%d" % sys.version_info[:2])' 2>/dev/null
}

find_python() {
  if [ -n "${PYTHON:-}" ]; then
    version=$(version_of "$PYTHON") || die "PYTHON=$PYTHON is not Python 3.11 or later."
    python=$PYTHON
    return
  fi
  for python in .venv/bin/python python3 python3.14 python3.13 python3.12 python3.11 python; do
    if version=$(version_of "$python"); then return; fi
  done
  die "rankscope needs Python 3.11 or later. Set PYTHON to its path."
}

make_venv() {
  venv=$PWD/.venv
  # A second interpreter gets an environment of its own, and the first is left alone.
  if [ -d "$venv" ] && [ "$(version_of "$venv/bin/python")" != "$version" ]; then venv=$venv-$version; fi
  if [ -x "$venv/bin/pip" ]; then return; fi
  # Debian and Ubuntu ship this part of Python separately.
  "$python" -c 'import ensurepip' 2>/dev/null || apt_install "python$version-venv" ||
    die "$python cannot make a virtual environment. Install python$version-venv."
  "$python" -m venv "$venv"
}

# pip_install FILE ARGUMENT...: runs pip, unless it last succeeded with FILE as it is now.
pip_install() {
  file=$1
  shift
  if cmp -s "$file" "$venv/installed-$file"; then return; fi
  say "Installing from $file into ${venv##*/}"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@" >&2
  cp "$file" "$venv/installed-$file"
}

# set_up LOCK: leaves rankscope and the packages of LOCK first on PATH.
set_up() {
  find_python
  make_venv
  # The lock is complete. Left to resolve, an old pip takes `coverage[toml]` for a package that the lock lacks.
  pip_install "$1" --no-deps --require-hashes --requirement "$1"
  pip_install pyproject.toml --no-deps --editable .
  PATH=$venv/bin:$PATH
}

# The tests that break a real job need PyTorch. It is outside the lock, since its build differs from machine to machine.
install_torch() {
  if [ -n "${RANKSCOPE_TORCH_PYTHON:-}" ] || "$venv/bin/python" -m pip show --quiet torch 2>/dev/null; then return; fi
  say "Installing PyTorch into ${venv##*/}"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check torch==2.13.0 numpy >&2 ||
    say "Could not install PyTorch. The tests that need it will be skipped, or fail if CI is set."
}

# The server tests use containers for NATS and Postgres where Docker answers, and these programs elsewhere.
install_servers() {
  command -v promtool >/dev/null || install_server prometheus
  command -v sqlite3 >/dev/null || apt_install sqlite3 || say "Could not install sqlite3. The test of a backup will be skipped."
  if docker info >/dev/null 2>&1; then return; fi
  (PATH=$PATH:/usr/sbin && command -v nats-server >/dev/null) || install_server nats-server
  command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || install_server postgresql
}

install_server() {
  if apt_install "$1"; then
    # Debian starts what it installs. The tests start their own, and compose needs the port.
    as_root systemctl disable --now "$1" >/dev/null 2>&1 || true
  else
    say "Could not install $1. The tests that need it will be skipped, or fail if CI is set."
  fi
}

# The tests of the node tools, launch and the guardian use these. Slurm needs namespaces, and so root.
install_schedulers() {
  if [ "$(id -u)" = 0 ] && ! (PATH=$PATH:/usr/sbin && command -v slurmd && command -v ib_write_bw && command -v ip) >/dev/null; then
    if apt_install slurmctld slurmd slurm-client munge iproute2 perftest sysstat; then
      systemctl disable --now slurmctld slurmd munge >/dev/null 2>&1 || true
    else
      say "Could not install Slurm. The tests that need it will be skipped, or fail if CI is set."
    fi
  fi
  install_kubernetes
}

install_kubernetes() {
  if command -v kube-apiserver >/dev/null || [ -x .venv/kubernetes/bin/kubectl ]; then return; fi
  command -v micromamba >/dev/null || return 0
  say "Installing a Kubernetes API server with micromamba"
  micromamba create --yes --quiet --prefix "$PWD/.venv/kubernetes" --override-channels --channel conda-forge \
    kubernetes-server=1.34 kubernetes-client=1.34 etcd >&2 || say "Could not install it. The tests that need it will be skipped, or fail if CI is set."
}

# The tests of the pages drive it.
install_browser() {
  if [ -n "${RANKSCOPE_CHROMIUM:-}" ] || command -v chromium >/dev/null || command -v google-chrome >/dev/null; then return; fi
  apt_install chromium fonts-dejavu-core || say "Could not install Chromium. The tests that need it will be skipped, or fail if CI is set."
}
