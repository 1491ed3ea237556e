# What the scripts share. Sourcing it changes to the project's root.
# shellcheck shell=bash disable=SC2034

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

build_packages=(g++ cmake ninja-build ccache libopenblas-openmp-dev libdnnl-dev libhwy-dev
  libboost-dev libfmt-dev nlohmann-json3-dev libcli11-dev zlib1g-dev libzip-dev libdlpack-dev
  libonnx-dev libprotobuf-dev protobuf-compiler librandom123-dev patchelf)
data_packages=(dataset-fashion-mnist)
mpi_packages=(libopenmpi-dev openmpi-bin)
test_packages=(libgtest-dev libgmock-dev librapidcheck-dev libonnx-testdata libboost-context-dev
  python3-dev python3-venv "${mpi_packages[@]}")
bench_packages=(libbenchmark-dev libmimalloc-dev libgoogle-perftools-dev jq)

jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
export CCACHE_BASEDIR=${CCACHE_BASEDIR:-$PWD} # so that checkouts share compiled files

say() { printf '== %s\n' "$*" >&2; }

die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# Installs those of the named Debian packages that are missing. Other systems get the list.
install_packages() {
  if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    say "This system has no apt. Install what it has for these Debian packages: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    if [[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0
  if (($(id -u) != 0)); then
    command -v sudo >/dev/null || die "there is no sudo. As root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq >&2 || say "Some package lists could not be updated"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Configures a preset. Further arguments go to CMake.
configure_preset() {
  say "Building in build/$1"
  cmake --preset "$@" --log-level=WARNING >/dev/null
}

# The same, and builds it.
build_preset() {
  configure_preset "$@"
  cmake --build --preset "$1" --parallel "$jobs" >&2
}

# Makes a conda-forge environment in the given folder from the named packages, unless it is there.
conda_environment() {
  local folder=$1
  shift
  [[ $(cat "$folder/.packages" 2>/dev/null) != "$*" ]] || return 0
  command -v micromamba >/dev/null || die "this needs micromamba: see https://mamba.readthedocs.io"
  say "Installing $* in $folder"
  rm -rf "$folder"
  micromamba create --quiet --yes --prefix "$folder" --override-channels -c conda-forge "$@" >&2
  echo "$*" >"$folder/.packages"
}

# From version 22 on, clang-tidy skips system headers, which makes it three times as fast.
install_lint_tools() {
  conda_environment "$PWD/build/lint-tools" clang-tools=22 clang-22 llvm-openmp=22 ruff mypy numpy
}

python_folder=$PWD/build/python

# What builds and tests the Python package, on the system's Python.
install_python_tools() {
  local wanted=(scikit-build-core 'nanobind>=3.1,<4' pytest hypothesis numpy array-api-strict scipy
    scikit-learn mypy)
  [[ $(cat "$python_folder/.packages" 2>/dev/null) != "${wanted[*]}" ]] || return 0
  say "Installing ${wanted[*]} in $python_folder"
  python3 -m venv --clear "$python_folder"
  "$python_folder/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile "${wanted[@]}" >&2
  echo "${wanted[*]}" >"$python_folder/.packages"
}
python_options=(-DND_WITH_PYTHON=ON "-DPython_EXECUTABLE=$python_folder/bin/python")

onnx_folder=$PWD/build/onnx-environment

# Adds packages from PyPI to a conda environment.
pip_install() {
  local folder=$1
  shift
  "$folder/bin/python" -m pip install --quiet --root-user-action=ignore "$@" >&2
}

install_onnx() {
  conda_environment "$onnx_folder" python=3.12 pip
  pip_install "$onnx_folder" 'onnx==1.24.*' 'onnxruntime==1.32.*' tensorboard
}

# Without its dependency that reports its use to its maker.
install_openvino() {
  install_onnx
  pip_install "$onnx_folder" --no-deps openvino
}

peers_folder=$PWD/build/peers
models_folder=$PWD/build/models
hub_folder=$PWD/build/hub
export PYTHONPATH=$PWD/tests/peers PYTHONDONTWRITEBYTECODE=1

install_peers() {
  conda_environment "$peers_folder" python=3.12 pytorch-cpu 'onnxruntime=*=*cpu*' \
    'onnxruntime-cpp=*=*cpu*' onnx onnxscript timm tokenizers transformers scikit-image
}

# Fills a folder with a script from bench, unless that is done.
export_to() {
  local folder=$1 script=$2
  [[ ! $folder -nt $script || ! $folder -nt bench/networks.py ]] || return 0
  install_peers
  say "Exporting models to $folder"
  rm -rf "$folder" "$folder.new"
  "$peers_folder/bin/python" -W ignore "$script" "$folder.new" >&2
  mv "$folder.new" "$folder"
}

export_models() { export_to "$models_folder" bench/export_models.py; }
export_hub_models() { export_to "$hub_folder" bench/export_hub_models.py; }
