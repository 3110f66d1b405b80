"""Replay the State of the Union speeches decade by decade, as a scheduled job would meet them.

    python examples/state_of_the_union.py SPEECHES WORK

SPEECHES holds files such as 1961-Kennedy.txt, with a paragraph on each line, as does the corpus
"state_union" that Kathleen Ahrens compiled for NLTK. WORK gets corpus.zarr and model.zarr. A second
run finds nothing new. For a folder that gains a file every day, the job is one line of a crontab:

30 2 * * * cd /srv/topics && flock -n lock sh -c 'dask-apm ingest inbox corpus.zarr --append && dask-apm refit corpus.zarr model.zarr --json' >> refits.log 2>&1
"""  # noqa: E501

import argparse
import itertools
from pathlib import Path

import dask_apm


def paragraphs(speeches):
    for speech in speeches:
        year = speech.name[:4]
        for number, text in enumerate(speech.read_text(encoding="latin-1").split("\n")):
            if text.strip():
                # With ids, a job that is run again adds nothing twice.
                yield {"id": f"{speech.stem}/{number}", "text": text, "year": int(year)}


def replay(speeches, work):
    corpus, model = work / "corpus.zarr", work / "model.zarr"
    for decade, of_decade in itertools.groupby(speeches, key=lambda speech: speech.name[:3]):
        print(f"\nThe {decade}0s", flush=True)
        dask_apm.ingest(
            paragraphs(of_decade),
            corpus,
            append=True,
            metadata_columns=["year"],
            extra_stop_words=["applause"],
        )
        try:
            dask_apm.open_model(model)
        except dask_apm.Error:  # There is none yet, or the first fit was interrupted.
            print(dask_apm.fit(corpus, 5, out=model), flush=True)
        else:
            dask_apm.refit(corpus, model)  # It says on stderr what changed.


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Replay the State of the Union speeches.")
    parser.add_argument("speeches", type=Path)
    parser.add_argument("work", type=Path)
    given = parser.parse_args()
    if not (files := sorted(given.speeches.glob("[12]*-*.txt"))):
        parser.error(f"{given.speeches} has no file such as 1961-Kennedy.txt")
    replay(files, given.work)
