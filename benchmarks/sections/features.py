"""Every other feature, through Python and through the command, on a small and a large corpus."""

import contextlib
import shlex
import subprocess
import tempfile
import time
import warnings

import pandas as pd
from helpers.measure import DATA, in_new_process
from helpers.page import seconds, table

import dask_apm
from sections.startup import time_command

_NUMBERS = [5, 10, 20]
#: A call, and the command that does the same, in an order in which each finds its stores.
_FEATURES = {
    "`explore`, from file to page": (
        lambda: dask_apm.explore("texts.jsonl", "explored", progress=False),
        "explore texts.jsonl --out explored-again",
    ),
    "`fit`, k = 10": (
        lambda: dask_apm.fit("corpus", out="model", progress=False),
        "fit corpus other --seed 1",
    ),
    "`choose_topics`, among 5, 10 and 20": (
        lambda: dask_apm.choose_topics("corpus", _NUMBERS, progress=False),
        f"choose-topics corpus --n-topics {' '.join(map(str, _NUMBERS))}",
    ),
    "`transform` of all the texts": (
        lambda: dask_apm.open_model("model").transform("texts.jsonl").values,
        "transform model texts.jsonl weights.csv",
    ),
    "`contrast` of two groups": (
        lambda: dask_apm.contrast("model", "corpus", "group"),
        "contrast model corpus group",
    ),
    "`effects` of the group": (lambda: dask_apm.effects("model", "group"), "effects model group"),
    "`compare`": (lambda: dask_apm.compare("model", "other"), "compare model other"),
    "`export` of all edges": (
        lambda: dask_apm.open_model("model").export("edges.csv"),
        "export model edges-again.csv",
    ),
    "`report`, with documents": (
        lambda: dask_apm.open_model("model").report("page.html", corpus="corpus"),
        "report model page-again.html --corpus corpus",
    ),
    "`fit` of an LPMRF, k = 3, 1,000 words": (
        lambda: dask_apm.fit(
            "corpus", 3, model="lpmrf", max_words=1000, out="lpmrf", progress=False
        ),
        "fit corpus lpmrf-again --n-topics 3 --model lpmrf --max-words 1000",
    ),
    "Its `log_partition`, by AIS": (
        lambda: dask_apm.log_partition("lpmrf").compute(),
        None,
    ),
    "Its `perplexity`. The command adds all other scores": (
        lambda: dask_apm.perplexity("lpmrf", "corpus"),
        "evaluate lpmrf corpus",
    ),
}


def _summaries(n_rows):
    texts = pd.read_json(DATA / "vital/fr.jsonl.gz", lines=True).sample(n_rows, random_state=0)
    return texts.assign(group=texts.id < "L")[["text", "group"]], "fr"


def _reviews(n_rows):
    texts = pd.read_csv(DATA / "reviews/reviews.csv.gz").sample(n_rows, random_state=0)
    return texts.assign(group=texts.sentiment)[["text", "film", "group"]], "en"


def time_features(load, n_rows):
    """By feature, the seconds of its call and of its command."""
    warnings.simplefilter("ignore")
    (texts, language), found = load(n_rows), []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        texts.to_json("texts.jsonl", orient="records", lines=True)
        reading = {"clean": True, "language": language, "metadata_columns": ["group"]}
        dask_apm.ingest("texts.jsonl", "corpus", progress=False, **reading)
        for call, command in _FEATURES.values():
            began = time.perf_counter()
            call()
            found.append([seconds(time.perf_counter() - began), ""])
            if command:
                words = "-m", "dask_apm", *shlex.split(command)
                found[-1][1] = seconds(time_command(*words, stderr=subprocess.DEVNULL)[0])
    return found


def features(bench):
    in_new_process(time_features, _summaries, 300)  # It compiles the kernels.
    cases = bench.size([(_summaries, 2000), (_reviews, 25_000)], [(_summaries, 500)])
    found = [in_new_process(time_features, *case) for case in cases]
    rows = [
        (name, *(cell for times in found for cell in times[at]))
        for at, name in enumerate(_FEATURES)
    ]
    heading = [f"{n_rows:,} texts: {way}" for _, n_rows in cases for way in ("Python", "command")]
    return table(("", *heading), rows)
