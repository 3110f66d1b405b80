"""The analysis of political blogs in the paper on R's stm, and then the edges that differ.

    python examples/political_blogs.py BLOGS WORK

The folder BLOGS has stm's sample of 5,000 posts from 2008 (Eisenstein and Xing 2010) as counts.npz
and words.txt, with the columns rating, day and blog in columns.csv. WORK gets the stores and three
pictures, which need matplotlib.
"""

import argparse
from pathlib import Path

import dask_apm


def analyse(blogs, work, n_topics=20):
    corpus = dask_apm.ingest(
        blogs / "counts.npz",
        work / "corpus.zarr",
        words=blogs / "words.txt",
        metadata_columns=blogs / "columns.csv",
        overwrite=True,
    )
    model = dask_apm.fit(corpus, n_topics, out=work / "model.zarr", overwrite=True)
    summary = model.summary(n_words=6, n_edges=3)  # stm: labelTopics
    print(summary.round(2).drop(columns="name").to_string(index=False), end="\n\n")

    # stm: estimateEffect, plotted with method="difference"
    dask_apm.prevalence(model, "rating", plot=work / "sides.png")

    # stm: estimateEffect, plotted with method="continuous" and a moderator
    words = model.top_words(5)
    topics = words.topic[words.word.isin(["palin", "iraq", "wright", "tortur"])].unique()
    dask_apm.prevalence(model, "rating * bs(day, df=10)", topics=topics, plot=work / "year.png")

    # stm can say which words each side uses more. This also says which it puts together.
    found = dask_apm.contrast(model, corpus, "rating")
    print(found)
    surest = found.edges.nsmallest(1, "q_value").neighbor.item()
    found.plot(surest).savefig(work / "neighbors.png", dpi=150)
    return model, found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Compare conservative and liberal blogs.")
    parser.add_argument("blogs", type=Path)
    parser.add_argument("work", type=Path)
    given = parser.parse_args()
    analyse(given.blogs, given.work)
