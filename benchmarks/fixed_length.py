"""The fixed-length models: the authors' table, speed, memory, and LDA. Prints Markdown tables."""

import argparse
import contextlib
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from helpers import corpora, lda
from helpers.measure import DATA, in_new_process, peak_bytes, unit_seconds

import dask_apm

# The model, k, λ and c, and the authors' perplexities on the training and the test documents.
PUBLISHED = [
    ("multinomial", 1, "auto", "auto", 46.3678, 47.3477),
    ("multinomial-mixture", 3, "auto", "auto", 29.57, 30.27),
    ("multinomial", 3, "auto", "auto", 29.41, 30.03),
    ("lpmrf", 1, 0.00297635, 2, 27.84, 33.89),
    ("lpmrf-mixture", 3, 0.00615848, 1.25, 21.88, 26.40),
    ("lpmrf", 3, 0.00885867, 1.5, 23.32, 26.50),
]
COMPARED = [("multinomial", "robust"), ("lpmrf", "paper"), ("lpmrf", "robust")]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def fit(split, kind, n_topics, **options):
    options |= {"model": kind, "words": split.words, "progress": False}
    return dask_apm.fit(split.train, n_topics, **options)


def verdict(result):
    at_least = result.at_least.item()
    shown = f"{at_least:.2f}" if at_least < 100 else f"{at_least:.3g}"
    return shown, "yes" if result.refuted else "no"


@contextlib.contextmanager
def cpu_seconds(times):
    began = time.process_time()
    yield
    times.append(time.process_time() - began)


def published(_cache):
    split, times, models = corpora.classic3(), [], []
    small = split._replace(train=split.train[:200])  # Compile first.
    dask_apm.perplexity(fit(small, "lpmrf", 2, variant="paper"), small.train, words=split.words)
    unit = unit_seconds()
    heading("Model", "k", "λ", "c", "Train", "authors'", "Test", "authors'", "At least", "Refuted")
    for kind, k, penalty, scale, *theirs in PUBLISHED:
        with cpu_seconds(times):
            models.append(fit(split, kind, k, variant="paper", penalty=penalty, length_scale=scale))
            train, test = (dask_apm.perplexity(models[-1], x, words=split.words) for x in split[:2])
        digits = len(str(theirs[0])) - 3
        figures = train.perplexity.item(), theirs[0], test.perplexity.item(), theirs[1]
        settings = ("", "") if penalty == "auto" else (penalty, scale)
        row(kind, k, *settings, *(f"{figure:.{digits}f}" for figure in figures), *verdict(test))

    with cpu_seconds(times):
        result = dask_apm.log_partition(models[3]).isel(topic=0)
    unit = min(unit, unit_seconds())
    theirs = np.loadtxt(DATA / "classic3/ais_reference.csv", delimiter=",", skiprows=1)
    at_49 = result.sel(length=49) - result.multinomial.sel(length=49)
    print(
        f"\nThe six rows: {sum(times[:-1]) / unit:.1f} units (target 40); 1 unit = {unit:.2f} s\n"
        f"5,000 chains, with the bounds: {times[-1] / unit:.2f} units (target 2); spread "
        f"{result.spread.mean() / theirs[:, 2].mean():.2f} times the authors' (target 1.3)\n"
        f"The single LPMRF: {2 * len(models[3].graph(min_z=0)):,} non-zeros, "
        f"C = {result.constant:.6f}, a_49 estimated at {at_49.estimate:.2f} and bounded below by "
        f"{at_49.lower_bound:.1f}"
    )


def comparison(cache):
    """LDA's topics are scored by the same protocol, as a multinomial topic model."""
    split = corpora.classic3()
    heading("k", "Model", "Perplexity", "At least", "Refuted", "recall@10", "Masked perplexity")

    def report(k, name, model, recall, masked):
        result = dask_apm.perplexity(model, split.test, words=split.words)
        row(k, name, f"{result.perplexity:.2f}", *verdict(result), f"{recall:.3f}", f"{masked:.0f}")

    for k in (1, 3, 10, 20):
        for kind, variant in COMPARED:
            model = fit(split, kind, k, variant=variant)
            scores = dask_apm.word_prediction(model, split.test, words=split.words)
            name = f"{kind}, {variant}" if kind == "lpmrf" else kind
            report(k, name, model, scores.recall.item(), scores.masked_perplexity.item())
        if k > 1:
            peer = lda.train_once(split.train, k, 0, cache / f"classic3-{k}-0.npz")
            nodes, (recall, _, masked) = np.log(peer.topics), lda.word_prediction(peer, split.test)
            model = dask_apm.from_parameters(nodes, words=split.words, model="multinomial")
            report(k, "LDA", model, recall, masked)


def soundness(_cache):
    """Gibbs chains of 2,000 sweeps, at the length where each topic's edges pull hardest."""
    heading("Default lpmrf", "k", "Refuted", "Widest spread", "Fewest distinct words per token")
    for name, k in [("classic3", 1), ("classic3", 3), ("bbc", 1), ("bbc", 5)]:
        model = fit(getattr(corpora, name)(), "lpmrf", k)
        dataset, results, variety = model.dataset, [], []
        for topic, mean_length in enumerate(dataset.mean_length.values):
            results.append(dask_apm.log_partition(dataset.sel(topic=topic)))
            length = round(dataset.attrs["length_scale"] * mean_length)
            samples = model.sample(20, length=length, topic=topic, n_sweeps=2000)
            variety.append(np.diff(samples.indptr).min() / length)
        refuted = "yes" if any(result.refuted.any() for result in results) else "no"
        spread = max(result.spread.max().item() for result in results)
        row(name, k, refuted, f"{spread:.2f}", f"{min(variety):.2f}")


def peak_for(n_words):
    counts = sp.csr_array(sp.load_npz(DATA / "imdb/counts.npz"))[:10_000]
    options = {"penalty": 0.01, "length_scale": 2, "max_words": n_words, "min_df": 1}
    model = dask_apm.fit(counts, 2, model="lpmrf", tol=0.01, progress=False, **options)
    model.sample(10)
    total = counts.sum(axis=0)
    huge, times = np.random.default_rng(0).multinomial(100_000, total / total.sum(), 1), []
    for documents in (counts[:1000], sp.vstack([counts[:1000], sp.csr_array(huge)])):
        with cpu_seconds(times):
            result = dask_apm.perplexity(model, documents, n_chains=10)
    sizes = model.dataset.sizes["word"], model.history.n_coefficients.iloc[-1]
    ratio, per_token = times[1] / times[0], (result.log_likelihood / result.length)[-1].item()
    return (
        *(f"{n:,}" for n in sizes),
        f"{peak_bytes() / 1e9:.2f} GB",
        f"{ratio:.2f}",
        f"{per_token:.3f}",
    )


def memory(_cache):
    """Fit, sample and perplexity on 10,000 reviews, and then with a document of 100,000 tokens."""
    in_new_process(peak_for, 100)  # Compile first.
    heading("Words", "Coefficients", "Peak memory", "Time with it / without", "Its log P per token")
    for n_words in (2500, 5000, 10_000):
        row(*in_new_process(peak_for, n_words))


def main():
    parts = {part.__name__: part for part in (memory, published, comparison, soundness)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--cache", type=Path, help="keep the LDA models in this folder")
    options = parser.parse_args()
    if not DATA.is_dir():
        parser.error(f"no corpora at {DATA}; set DASK_APM_DATA")
    warnings.simplefilter("ignore", dask_apm.RefutedWarning)  # The tables say so.
    with tempfile.TemporaryDirectory() as scratch:
        cache = options.cache or Path(scratch)
        cache.mkdir(parents=True, exist_ok=True)
        for name in options.parts:
            parts[name](cache)


if __name__ == "__main__":
    main()
