"""Write small stores of every kind in the current format, and the values that they hold.

python tests/formats/write.py
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import dask_apm
from dask_apm.options import MODELS
from dask_apm.storage.versions import FORMAT_VERSION

WORDS = ["bread", "butter", "café", "rain", "thunder", "молния"]
NEW_TEXTS = ["Bread and butter", "rain, rain, thunder"]
CLEANING = {
    "clean": True,
    "duplicates": "drop",
    "split": "paragraph",
    "path_pattern": "mail-{day}.csv",
    "preview": "all",
}
OPTIONS = {name: {"model": name} for name in MODELS} | {"paper": {"variant": "paper"}}
SEEDED = {"seeded": {"seed_words": {"Weather": ["rain"]}}}


def table(day):
    """Thunder comes with lightning, which is new on the second day."""
    random = np.random.default_rng(day)
    counts = random.poisson(np.repeat([[3, 0.1], [0.1, 3]], 3, axis=1), (12, 2, 6)).reshape(-1, 6)
    counts[:, 1], counts[:, 5] = counts[:, 0], counts[:, 4] * (day > 1)
    return pd.DataFrame(
        {
            "id": [f"{day}/{row}" for row in range(24)],
            "date": f"{20 + day}/01/2020",
            "price": np.arange(24) / 4,
            "text": [" ".join(np.repeat(WORDS, row)) for row in counts],
        }
    )


def letters(day):
    """With boilerplate, a phrase and a duplicate."""
    nouns = [
        f"{animal}s {thing}s" for animal in ("otter", "heron", "eel") for thing in ("nest", "pond")
    ]
    texts = [
        f"From: Ann\nSubject: Re: tides\n\nIn New York, {own}, day{day}.\n\n{own.upper()} {day}\n"
        f"Sent from my phone"
        for own in nouns
    ]
    return pd.DataFrame({"text": [*texts, texts[0]]})


def values(variable):
    data = variable.compute().data
    data = np.asarray(data.todense() if hasattr(data, "todense") else data)
    return (data if data.dtype.kind in "fiu" else data.astype(str)).tolist()


def model_values(model):
    found = {name: values(variable) for name, variable in model.dataset.variables.items()}
    found["transform"] = values(model.transform(NEW_TEXTS))
    found["log_rates"] = values(model.log_rates(NEW_TEXTS))
    return found | {"objective": model.history.objective.tolist()}


def edit(store):
    dask_apm.remove(store, ["1/0", "1/1"])
    dask_apm.compact(store)
    dask_apm.remove(store, ["2/23"])
    dask_apm.ingest(table(2)[:1].assign(text="rain"), store, append=True, replace=True)


def write(folder):
    corpus = folder / "corpus"
    for day in (1, 2):
        table(day).to_csv(source := folder / f"day-{day}.csv", index=False)
        dask_apm.ingest(source, corpus, append=True, metadata_columns=["date", "price"])
        letters(day).to_csv(mail := folder / f"mail-{day}.csv", index=False)
        dask_apm.ingest(mail, folder / "cleaned", append=True, **CLEANING)
        for name, options in (OPTIONS | SEEDED).items():
            if day == 1:
                dask_apm.fit(corpus, 2, out=folder / name, penalty=0.05, length_scale=2, **options)
            else:
                dask_apm.refit(corpus, folder / name)
    dask_apm.open_model(folder / "seeded").rename({1: "Food"})
    edit(shutil.copytree(corpus, folder / "edited"))
    # Its manifest has a condition, clusters, and hashes in place of the lines that cleaning drops.
    selection = dask_apm.open_corpus(folder / "cleaned").where("day == 2")
    dask_apm.fit(selection, 1, out=folder / "letters", penalty=0.05, min_df=1)
    return {
        f"{name}/{version}": model_values(dask_apm.open_model(folder / name, version=version))
        for name in OPTIONS | SEEDED
        for version in (1, 2)
    }


if __name__ == "__main__":
    target = Path(__file__).with_name(f"version-{FORMAT_VERSION}")
    with tempfile.TemporaryDirectory() as scratch, open(f"{target}.json", "x") as expected:
        json.dump(write(Path(scratch)), expected)
        shutil.make_archive(target, "xztar", scratch, owner="root", group="root")
