#!/usr/bin/env bash
# What users install, with each dependency at the oldest release that pyproject.toml allows:
# the wheel alone, then a short test with the extras, and then the package from a git URL.
set -euo pipefail
cd "$(dirname "$0")/.."

checkout=$PWD
unset PYTHONDONTWRITEBYTECODE
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"${PYTHON:-python3}" -m venv "$scratch/venv"
bin=$scratch/venv/bin
# Kernels that another numba compiled must stay out of the checkout's cache.
export NUMBA_CACHE_DIR=$scratch/numba

"$bin/python" - >"$scratch/floors.txt" <<'END'
import tomllib

with open("pyproject.toml", "rb") as file:
    project = tomllib.load(file)["project"]
extras = [project["optional-dependencies"][name] for name in ("plot", "sklearn")]
for requirement in sum(extras, project["dependencies"]):
    print(requirement.replace(">=", "=="))
END
install() { "$bin/pip" install --quiet --no-compile --constraint "$scratch/floors.txt" "$@"; }

"$bin/pip" wheel --quiet --no-deps --wheel-dir "$scratch" .
cd "$scratch"
install dask_apm-*.whl
"$bin/dask-apm" demo --n-topics 3 --no-progress
test -s dask-apm-demo.html
missing=$("$bin/python" -c 'import dask_apm.sklearn' 2>&1 || true)
[[ $missing == *"needs the extra 'sklearn'"* ]]

install --requirement floors.txt pytest
cd "$checkout"
# Unlike `python -m pytest`, this imports the wheel, whose kernels the demo has compiled.
"$bin/pytest" --quiet -p no:cacheprovider --basetemp "$scratch/tests" -m "not (slow or data)" \
    tests/api tests/cli tests/text/test_tokenizer.py \
    tests/reading/test_{text_sources,spreadsheets,json,document_files,survey_files}.py \
    tests/storage/test_formats.py tests/report/test_page.py

# A git URL holds only what is committed.
cd "$scratch"
install --no-deps --force-reinstall "git+file://$checkout"
"$bin/python" -c 'import dask_apm; dask_apm.from_parameters([0, 1], mean_length=2).report("a.html")'
