#!/usr/bin/env bash
# A short test with each dependency at the oldest release that pyproject.toml allows.
set -euo pipefail
cd "$(dirname "$0")/.."

unset PYTHONDONTWRITEBYTECODE
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"${PYTHON:-python3}" -m venv "$scratch/venv"
python=$scratch/venv/bin/python

"$python" - >"$scratch/floors.txt" <<'END'
import tomllib

with open("pyproject.toml", "rb") as file:
    project = tomllib.load(file)["project"]
extras = [project["optional-dependencies"][name] for name in ("graphs", "plot", "sklearn")]
for requirement in sum(extras, project["dependencies"]):
    print(requirement.replace(">=", "=="))
END
"$python" -m pip install --quiet --no-compile --requirement "$scratch/floors.txt" pytest --editable .

# Kernels that another numba compiled must stay out of the checkout's cache.
NUMBA_CACHE_DIR=$scratch/numba "$python" -m pytest --quiet -p no:cacheprovider \
    --basetemp "$scratch/tests" -m "not (slow or data)" \
    tests/api tests/cli tests/corpus/test_tokenizer.py tests/corpus/test_text_sources.py \
    tests/corpus/test_spreadsheets.py tests/corpus/test_json.py tests/corpus/test_bibliographies.py \
    tests/storage/test_formats.py tests/report/test_page.py
