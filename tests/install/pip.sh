#!/usr/bin/env bash
# Installs the Python package from a wheel, the sdist and a git URL, each into a new virtual
# environment outside the checkout, and runs the main job there from Python and from the command.
#
#   tests/install/pip.sh [PYTHON [FOLDER]]      FOLDER keeps the wheel and the sdist
#
# The wheel is the real build. The other two show that the sources are complete, so they are built
# without CUDA or optimization, and share their objects if ccache is the compilers' launcher.
set -euo pipefail

source=$(cd "$(dirname "$0")/../.." && pwd)
python=${1:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
dist=$(realpath -m "${2:-$work/dist}")
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1
export CXX=${CXX:-c++}  # As in a plain build, whose cached objects then serve; Python would say g++.
cd "$work"

# Installs into a new environment called $1 whatever $2 names.
check() {
  "$python" -m venv "$1"
  "$1/bin/pip" install -q "$2"
  "$1/bin/python" - "$source/examples/definition" "$1/bin/dagmill" <<'END'
import io, subprocess, sys
import numpy as np
import dagmill

stem, command = f"{sys.argv[1]}/irregular", sys.argv[2]
model, weights, rows = f"{stem}.json", f"{stem}.a.checkpoint.json", f"{stem}.inputs.csv"
printed = subprocess.check_output([command, "run", model, rows, "--checkpoint", weights])
files = rows, f"{stem}.a.expected.csv", io.BytesIO(printed)
x, want, from_command = (np.loadtxt(file, delimiter=",", ndmin=2) for file in files)
for got in dagmill.load(model, weights)(x), from_command:
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)
END
  echo "pip install of the $1 works (after $SECONDS s)"
}

"$python" -m venv tools
tools/bin/pip install -q build
rm -f "$dist"/dagmill-*
tools/bin/python -m build --sdist --wheel --outdir "$dist" "$source" >build.log 2>&1 ||
  { cat build.log; exit 1; }
check wheel "$dist"/dagmill-*.whl

# It may only need libraries that every Linux system has: no CUDA, Highway or Python among them.
needed=$(readelf -d wheel/bin/dagmill wheel/lib/*/site-packages/dagmill/_core*.so | grep NEEDED)
if grep -vE '\[(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|z)\.so\..*)\]' <<<"$needed"; then
  echo "the wheel needs the libraries above" >&2
  exit 1
fi

export SKBUILD_CMAKE_BUILD_TYPE=None SKBUILD_BUILD_DIR=build
export CMAKE_ARGS="${CMAKE_ARGS:-} -DDAGMILL_CUDA=OFF"
export TMPDIR=$work CCACHE_BASEDIR=$work
check sdist "$dist"/dagmill-*.tar.gz

git init -q repository
git -C repository --work-tree="$source" add --all
git -C repository -c user.name=test -c user.email=test@localhost commit -q -m "The working tree"
check git-url "git+file://$work/repository"
