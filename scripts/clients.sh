#!/usr/bin/env bash
# Installs another project's client into .venv/clients/bin, for the tests that drive a server with it.
# Debian packages neither, so both take micromamba; without it their tests report "skipped".
set -euo pipefail
cd "$(dirname "$0")/.."

home=$(realpath .venv)/clients
name=${1:?usage: $0 grpcurl|perf_analyzer}
[[ -x $home/bin/$name ]] && exit
if ! command -v micromamba >/dev/null; then
  echo "There is no micromamba to install $name with. Its tests need it on the PATH."
  exit
fi
mkdir -p "$home/bin"

case $name in
  grpcurl)
    micromamba create -q -y -p "$home/grpcurl" -c conda-forge grpcurl=1.9.3
    ln -sf ../grpcurl/bin/grpcurl "$home/bin/"
    ;;
  perf_analyzer)
    # Its wheel needs a later C library than Debian 12 has, so it gets one of its own.
    .venv/bin/python -m pip install -q --disable-pip-version-check --no-deps --only-binary :all: \
      --platform manylinux_2_38_x86_64 --upgrade --target "$home/wheel" perf-analyzer==2.60.0
    micromamba create -q -y -p "$home/libc" -c conda-forge sysroot_linux-64=2.39 libstdcxx
    libc=$home/libc/x86_64-conda-linux-gnu/sysroot/lib64
    printf '#!/usr/bin/env bash\nexec %q --library-path %q %q "$@"\n' "$libc/ld-linux-x86-64.so.2" \
      "$libc:$home/libc/lib:/usr/lib/x86_64-linux-gnu" "$home/wheel/perf_analyzer/bin/perf_analyzer" \
      >"$home/bin/$name"
    chmod +x "$home/bin/$name"
    ;;
  *)
    echo "usage: $0 grpcurl|perf_analyzer" >&2
    exit 2
    ;;
esac
