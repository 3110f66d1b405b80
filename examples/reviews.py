"""How praise and blame connect words differently, from a CSV file of film reviews.

    python examples/reviews.py REVIEWS WORK

REVIEWS has the columns text, film, sentiment and rating. It may be made from the Large Movie
Review Dataset of Maas et al. (2011). WORK gets the stores and two pictures, which need matplotlib.
"""

import argparse
from pathlib import Path

import dask_apm


def compare_sentiments(reviews, work, n_topics=8, max_words=2000):
    corpus = dask_apm.ingest(
        reviews,
        work / "corpus.zarr",
        clean=True,
        phrases=False,  # Otherwise fast_forward would be one word, and no edge.
        metadata_columns=["sentiment", "rating"],
        cluster_column="film",  # Reviews of one film share its names and its plot.
        overwrite=True,
    )
    model = dask_apm.fit(
        corpus, n_topics, max_words=max_words, out=work / "model.zarr", overwrite=True
    )
    print(model.summary(n_words=5, n_edges=3).to_string(index=False), end="\n\n")

    trends = dask_apm.effects(model, "sentiment", plot=work / "prevalence.png")
    print(trends.query("term != 'Intercept'").round(3).to_string(index=False), end="\n\n")

    found = dask_apm.contrast(model, corpus, "sentiment")
    print(found)
    found.plot("bad").savefig(work / "bad.png", dpi=150)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Compare positive and negative film reviews.")
    parser.add_argument("reviews", type=Path)
    parser.add_argument("work", type=Path)
    given = parser.parse_args()
    compare_sentiments(given.reviews, given.work)
