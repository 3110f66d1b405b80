#!/usr/bin/env bash
# ruff on all the code, and mypy on the package.
set -euo pipefail
cd "$(dirname "$0")/.."

make lint
