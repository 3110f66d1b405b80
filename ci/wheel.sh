#!/usr/bin/env bash
# What users install: the wheel, with no extras, running the demo outside the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."

checkout=$PWD
unset PYTHONDONTWRITEBYTECODE
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"${PYTHON:-python3}" -m venv "$scratch/venv"
"$scratch/venv/bin/pip" wheel --quiet --no-deps --wheel-dir "$scratch" .
"$scratch/venv/bin/pip" install --quiet --no-compile "$scratch"/dask_apm-*.whl
cd "$scratch"
venv/bin/dask-apm demo --n-topics 3 --no-progress
test -s dask-apm-demo.html

missing=$(venv/bin/python -c 'import dask_apm.sklearn' 2>&1 || true)
[[ $missing == *"needs the extra 'sklearn'"* ]]

# A git URL holds only what is committed.
venv/bin/pip install --quiet --no-deps --force-reinstall "git+file://$checkout"
venv/bin/python -c 'import dask_apm; dask_apm.from_parameters([0, 1], mean_length=2).report("a.html")'
