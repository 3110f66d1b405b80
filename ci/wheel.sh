#!/usr/bin/env bash
# What users install: the wheel, with no extras, running the demo outside the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."

unset PYTHONDONTWRITEBYTECODE
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"${PYTHON:-python3}" -m venv "$scratch/venv"
"$scratch/venv/bin/pip" wheel --quiet --no-deps --wheel-dir "$scratch" .
"$scratch/venv/bin/pip" install --quiet --no-compile "$scratch"/dask_apm-*.whl
cd "$scratch"
venv/bin/dask-apm demo --n-topics 3 --no-progress
