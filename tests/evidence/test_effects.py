"""Effects of kept columns: against dense matrices, on planted effects, and on bad input."""

import json
import shlex
import warnings

import dask.config
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.formula.api as smf
from helpers.cluster import loopback_client
from helpers.models import code_blocks, released_stores, with_shares, word_names
from scipy.stats import norm, t
from threadpoolctl import threadpool_limits

import dask_apm
from dask_apm.cli import main
from dask_apm.corpus_store import corpus as corpus_store
from dask_apm.engine import Runner
from dask_apm.evidence.effects.design import DesignMatrix, SafeFormula
from dask_apm.evidence.effects.estimates import Regression
from dask_apm.evidence.effects.margins import margin
from dask_apm.topics.store import StoredModel

pytestmark = pytest.mark.filterwarnings("ignore:documents were left out")

ODD = ["$\\bad$", "__import__('os')", "a\x1b[2Jb", "_0_", "{x}"]
NUMBERS = ["estimate", "std_error", "low", "high", "p_value"]


@pytest.fixture(scope="module")
def columns():
    random, n = np.random.default_rng(0), 400
    return pd.DataFrame(
        {
            "party": random.choice(["D", "I", "R"], n),
            "year": random.integers(1950, 2020, n),
            "date": pd.Timestamp("2019") + pd.to_timedelta(random.integers(0, 1000, n), "D"),
            "page count": np.where(np.arange(n) % 50 == 3, np.nan, random.uniform(1, 9, n)),
            "speech": [f"s{number // 9}" for number in range(n)],
            "author": [f"a{number}" for number in random.integers(0, 600, n)],
            "is_live": random.random(n) < 0.4,
            "odd": random.choice(ODD, n),
        }
    )


@pytest.fixture(scope="module")
def path(counts, columns, tmp_path_factory):
    """Of a model with three tiles."""
    folder = tmp_path_factory.mktemp("effects")
    table = columns.assign(text=[" ".join(np.repeat(word_names(40), row)) for row in counts])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(corpus_store, "TILE_DOCUMENTS", 150)
        options = {"text_column": "text", "id_column": False, "metadata_columns": list(columns)}
        corpus = dask_apm.ingest(table, folder / "corpus.zarr", **options)
        model = dask_apm.fit(corpus, 3, penalty=0.03, out=folder / "model.zarr", progress=False)
    assert len(model._stored.manifest["tile_sizes"]) == 3
    model.rename({1: "$\\worse$"})
    return folder / "model.zarr"


@pytest.fixture(scope="module")
def table(path, columns):
    """What statsmodels gets. Document 7 is empty."""
    weights = dask_apm.open_model(path).dataset.weights.values.astype(float)
    years = 1970 + (columns.date - pd.Timestamp("1970")).dt.days / 365.2425
    more = {"pages": columns["page count"], "years": years, "date_year": columns.date.dt.year}
    return columns.assign(**more, **{f"w{j}": column for j, column in enumerate(weights.T)}).drop(7)


def reference(table, formula, topic):
    return smf.ols(f"w{topic} ~ {formula}", table).fit()


@threadpool_limits.wrap(1)  # On matrices this small, more threads only spin.
def numbers(fit, cluster=None, combinations=None):
    """statsmodels' estimates, with the rest as docs/effects.md gives it, from dense matrices."""
    x, e, frame = fit.model.exog, fit.resid.to_numpy(), fit.model.data.frame
    clusters = pd.factorize(frame[cluster][fit.resid.index])[0] if cluster else np.arange(len(e))
    members, inverse = np.eye(clusters.max() + 1)[clusters], np.linalg.pinv(x)
    rest, same = np.eye(len(e)) - x @ inverse, members @ members.T
    values, vectors = np.linalg.eigh(rest * same)
    root, means = vectors / np.sqrt(values) @ vectors.T, e @ members / members.sum(axis=0)
    shared = np.clip((e @ same @ e - e @ e) / max(same.sum() - len(e), 1), 0, fit.scale)
    covariance = shared * same + (fit.scale - shared) * np.eye(len(e))
    kurtosis, z, rows = np.mean(means**4) / np.mean(means**2) ** 2, norm.ppf(0.975), []
    for combination in np.eye(x.shape[1]) if combinations is None else combinations:
        a, estimate = combination @ inverse, combination @ fit.params
        h = sp.csr_array(members * (root @ a)[:, None])
        omega, error = h.T @ rest @ h, np.linalg.norm(e @ h)
        freedom = np.trace(omega) ** 2 / np.sum(omega**2)
        least = np.sqrt(a @ covariance @ a * min(z**2 * kurtosis / freedom, 1))
        reach = max(t.ppf(0.975, freedom) * error, z * least)
        p_value = 2 * max(t.sf(abs(estimate) / error, freedom), norm.sf(abs(estimate) / least))
        rows.append([estimate, error, estimate - reach, estimate + reach, p_value])
    return np.array(rows)


def assert_same_numbers(found, expected):
    """The degrees of freedom leave out the small clusters' pull on each other."""
    found = np.asarray(found)
    np.testing.assert_allclose(found[..., :2], expected[..., :2], rtol=0, atol=1e-8)
    margins = found[..., 3] - found[..., 2], expected[..., 3] - expected[..., 2]
    np.testing.assert_allclose(*margins, rtol=2e-3)
    np.testing.assert_allclose(found[..., 4], expected[..., 4], rtol=0, atol=1e-3)


@pytest.mark.parametrize("is_clustered", [pytest.param(False, marks=pytest.mark.slow), True])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("party + bs(year, df=4)", None),
        ("~ C(party, base='R') * log(`page count`)", "C(party, Treatment('R')) * np.log(pages)"),
        ("C(date.year) + bs(date, df=5)", "C(date_year) + bs(years, df=5)"),
        ("is_live + cr(year, df=3)", "is_live + cr(year, df=3, constraints='center')"),
        ("I(date >= '2020') + I(party == 'I')", "I(date_year >= 2020) + I(party == 'I')"),
        ("0 + odd + bs(year, knots=[1990, 1970])", "0 + odd + bs(year, knots=[1970, 1990])"),
    ],
)
def test_it_agrees_with_dense_matrices(path, table, ours, theirs, is_clustered):
    # A speech's documents are neighbors, and an author's are few and scattered.
    cluster = ("speech" if "date" in ours else "author") if is_clustered else None
    found = dask_apm.effects(path, ours, cluster=cluster)
    for topic, rows in found.groupby("topic"):
        fit = reference(table, theirs or ours, topic)
        assert_same_numbers(rows[NUMBERS], numbers(fit, cluster))
        if not cluster:
            np.testing.assert_allclose(rows.std_error, fit.HC2_se, rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("time", "theirs", "center"),
    [("date", "years", "2020-05"), ("year", "year", "198"), ("date.year", "date_year", "20")],
)
def test_an_interaction_with_time_compares_groups_at_its_mean(path, table, time, theirs, center):
    found = dask_apm.effects(path, f"party * {time}")
    centered = table.assign(x=table[theirs] - table[theirs].mean())
    assert_same_numbers(found[NUMBERS][:6], numbers(reference(centered, "party * x", 0)))
    slopes = [time, f"party[T.I]:{time}", f"party[T.R]:{time}"]
    assert list(found.term[:6]) == ["Intercept", "party[T.I]", "party[T.R]", *slopes]
    assert str(found.attrs["centers"][time]).startswith(center)


def test_groups_on_a_curve_are_compared_over_all_the_dates(path, table):
    found = dask_apm.effects(path, "is_live * bs(year, df=4)").set_index(["topic", "term"])
    fit = reference(table, "is_live * bs(year, df=4)", 0)
    live, other = (fit.predict(table.assign(is_live=flag)).mean() for flag in (True, False))
    assert found.estimate[0, "is_live"] == pytest.approx(live - other)
    assert not dask_apm.effects(path, "party * I(year - 1980) + date").attrs["centers"]


@pytest.mark.parametrize("sign", ["<", "<=", ">", ">=", "==", "!="])
def test_a_year_in_a_comparison_is_the_whole_year(path, sign):
    found, expected = (
        dask_apm.effects(path, f"I({comparison})")
        for comparison in (f"date {sign} '2020'", f"date.year {sign} 2020")
    )
    assert found[NUMBERS].equals(expected[NUMBERS])


def test_raw_powers_of_a_year_lose_no_more_than_a_few_digits(path, table):
    found = dask_apm.effects(path, "year + I(year**2) + I(year**3)", cluster="author")
    centered = table.assign(x=table.year - 1985)
    expected = numbers(reference(centered, "x + I(x**2) + I(x**3)", 0), "author")
    assert_same_numbers(found[NUMBERS].iloc[3], expected[3])
    assert found.std_error[3] == pytest.approx(expected[3, 1], rel=1e-6)
    assert abs(found.estimate[3] - expected[3, 0]) < 1e-8 * expected[3, 1]


def test_the_table_and_what_is_left_out(path, table):
    with pytest.warns(UserWarning, match="1 with none of the model's words and 6 with a blank"):
        found = dask_apm.effects(path, "odd + `page count`", where="id in ['7'] or year < 1985")
    assert list(found) == ["topic", "term", *NUMBERS, "name"]
    levels = sorted(ODD)
    terms = ["Intercept", *(f"odd[T.{level}]" for level in levels[1:]), "page count"]
    assert found.term.tolist() == terms * 3
    expected = reference(table[table.year < 1985], "odd + pages", 2)
    assert_same_numbers(found[NUMBERS][found.topic == 2], numbers(expected))
    assert found.attrs["n_documents"] == expected.nobs
    assert found.attrs["baselines"] == {"odd": levels[0]}


def with_weights(path, weights, monkeypatch):
    model, read = dask_apm.open_model(path), StoredModel.by_document
    manifest = model._stored.manifest
    manifest["topics"] = [{}] * weights.shape[1]
    tiles = np.split(weights, np.cumsum(manifest["tile_sizes"]))

    def by_document(self, name, tile):
        return tiles[tile] if name == "weights" else read(self, name, tile)

    monkeypatch.setattr(StoredModel, "by_document", by_document)
    return model


@pytest.mark.parametrize("cluster", [None, "speech"])
def test_intervals_cover_a_planted_effect(path, columns, cluster, monkeypatch):
    """Topics are regressed apart, so each of 100 can hold one seeded run."""
    trend, speeches = 0.1 * (columns.date.dt.year.to_numpy() - 2020), np.arange(400) // 9

    def run(random):
        # Where each speech has a slope of its own, only clustered intervals are wide enough.
        mean = 0.45 + trend * (1 + random.uniform(-3, 3, 45)[speeches] * bool(cluster))
        return random.beta(10 * mean, 10 * (1 - mean))

    def n_covered(cluster):
        slopes = dask_apm.effects(model, "date.year", cluster=cluster).query("term == 'date.year'")
        return ((slopes.low < 0.1) & (slopes.high > 0.1)).sum()

    weights = np.column_stack([run(np.random.default_rng(seed)) for seed in range(100)])
    model = with_weights(path, weights, monkeypatch)
    assert 90 <= n_covered(cluster) <= 99
    assert cluster is None or n_covered(None) < 90


def test_a_curve_far_below_zero_is_warned_of(path, columns, monkeypatch):
    is_late = columns.year.to_numpy() > 2000
    model = with_weights(path, np.column_stack([is_late, ~is_late]).astype(float), monkeypatch)
    found = Regression(model._stored, "year", None, None, Runner()).effects(with_curves=True)
    assert "well below zero" in found.warnings[-1]


def test_threads_change_nothing(path):
    expected = dask_apm.effects(path, "party * year", cluster="author")
    with dask.config.set(num_workers=1):
        assert dask_apm.effects(path, "party * year", cluster="author").equals(expected)


@pytest.mark.slow
def test_a_client_gives_the_same_bits(path):
    options = {"cluster": "author", "where": "year > 1955"}
    expected = dask_apm.effects(path, "party + bs(date, df=4)", **options)
    with loopback_client(processes=False, protocol="tcp://") as client:
        found = dask_apm.effects(path, "party + bs(date, df=4)", client=client, **options)
        assert any("sum_clusters" in str(step) for step in client.cluster.scheduler.transition_log)
    assert found.equals(expected)


def test_curves_are_mean_predictions(path, table):
    model, formula = dask_apm.open_model(path)._stored, "party * bs(year, df=4)"
    curves = Regression(model, formula, "speech", None, Runner()).effects(with_curves=True).curves
    fit = reference(table, formula, 0)
    kinds = [[axis.kind for axis in curve.axes] for curve in curves]
    assert kinds == [["category"], ["category", "number"]]
    for axes, *found, _, _ in curves:
        for place in (0, len(found[0]) // 2, -1):
            changed = table.assign(**{axis.name: axis.values[place] for axis in axes})
            mean_row = np.asarray(fit._transform_predict_exog(changed)[0]).mean(axis=0)
            ((estimate, _, low, high, _),) = numbers(fit, "speech", [mean_row])
            assert found[0][place, 0] == pytest.approx(estimate, abs=1e-8)
            np.testing.assert_allclose(
                [band[place, 0] for band in found[1:]], [low, high], atol=1e-4
            )


def test_a_curve_averages_over_a_sample_of_many_combinations(path):
    formula = SafeFormula(
        "is_live + `page count`", dask_apm.open_model(path)._stored.manifest["metadata"]
    )
    is_live, pages = formula.variables
    values = pd.DataFrame({is_live: np.arange(3000) % 2 == 0, pages: np.geomspace(1, 9, 3000)})
    rows = margin(DesignMatrix(formula, values), [is_live], None).rows
    assert rows[:, 1] == pytest.approx([0, 1])
    assert 0 < abs(rows[:, 2] - values[pages].mean()).max() < 0.01


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("prty", "'prty'.* no such column"),
        ("year.month", "only dates have periods"),
        ("topic ~ party", "left-hand side"),
        ("party +", "not well formed"),
        ("bs(year", "not well formed"),
        ("1", "names no column"),
        ("year + year**2", r"I\(year\*\*2\)"),
        ("party | year", "joined by"),
        ("year + I(2 * year + 1)", "collinear with 'Intercept', 'year'"),
        ("date.year + C(date.year)", "collinear"),
        ("I(party == 'X')", "is 0 in every document"),
        ("C(party, base='X')", "no document has the value 'X'"),
        ("I(date > 'May')", "no date"),
        ("author", "'author'.* too many for a category"),
        ("speech:C(year)", "the most is 500"),
        ("log(year - 1950)", "infinite or undefined"),
        ("bs(party, df=4)", "text is used as a number"),
        ("I(center(year) * center(year))", "repeats a call"),
        ("bs(year, df=99999999)", "from 1 to 50"),
        ("log(year, year)", "one argument"),
        ("I(year > 1 and is_live)", "join comparisons with &"),
        ("'D' + year", "cannot use the formula"),
        ("print(year)", "none of its functions"),
        ("I(year.to_csv('x'))", "none of its functions"),
        ("I((year).size)", "not understood"),
        ("{year}", "not understood"),
        ("I([year for year in year])", "no such column"),
        ("I((year)(1))", "not allowed"),
        ("I(year[0])", "not allowed"),
        ("I(year + 2**3**2)", "not allowed"),
        ("I([year] * 3)", "not allowed"),
        ("bs(year, _state=1)", "none of its options"),
        (None, "must be a text"),
    ],
)
def test_a_bad_formula_is_refused_with_its_cause(path, formula, cause):
    with pytest.raises(dask_apm.Error, match=cause):
        dask_apm.effects(path, formula)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cluster": "outlet"}, "cluster is 'outlet'"),
        ({"cluster": "is_live", "where": "is_live"}, "too few clusters"),
        ({"where": "party == 'D'"}, "every document has the value 'D'"),
        ({"where": "year > 3000"}, "meets the condition"),
        ({"where": "id == '7'"}, "no document is left"),
        ({"plot": "effects.txt"}, "must end in"),
    ],
)
def test_bad_options_are_refused(path, options, cause):
    with pytest.raises(dask_apm.Error, match=cause):
        dask_apm.effects(path, "party", **options)


def test_models_without_columns_are_refused(model):
    with pytest.raises(dask_apm.Error, match="no kept columns"):
        dask_apm.effects(model, "party")
    with pytest.raises(dask_apm.Error, match="made from parameters"):
        dask_apm.effects(with_shares(np.ones((2, 3))), "party")


def test_a_model_of_the_first_format_serves(tmp_path):
    model = dask_apm.open_model(released_stores(1, tmp_path) / "apm")
    dataset = model.dataset
    table = pd.DataFrame({"w0": dataset.weights.values[:, 0], "price": dataset.price.values})
    expected = reference(table[model._stored.by_document("length", 0) > 0], "price", 0)
    found = dask_apm.effects(model, "price")
    assert_same_numbers(found[NUMBERS][:2], numbers(expected))


def test_a_group_of_one_cluster_gets_no_interval_and_the_reason(path, capsys):
    formula = "I(speech == 's3') + year"
    with pytest.warns(UserWarning, match="no interval .*s3.* a single cluster of 'speech'"):
        found = dask_apm.effects(path, formula, cluster="speech").set_index("term")[NUMBERS]
    assert list(found.loc["I(speech == 's3')"].notna().any()) == [True, *[False] * 4]
    assert found.loc["year"].notna().all(axis=None)
    with warnings.catch_warnings(action="always"):
        assert main(["effects", str(path), formula, "--cluster", "speech"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert ("single cluster has no interval" in printed, "nan" in printed) == (True, False)


def test_the_command_prints_and_draws_text_as_text(path, tmp_path, capsys):
    picture = tmp_path / "effects.svg"
    assert main(["effects", str(path), "odd + year", "--plot", str(picture)]) == 0
    printed, slope = capsys.readouterr().out, dask_apm.effects(path, "odd + year").estimate[5]
    assert "odd[T.a\\x1b[2Jb]" in printed
    assert "\x1b" not in printed
    assert f"{100 * slope:.3f}" in printed
    drawn = picture.read_text("utf-8")
    assert all(text in drawn for text in ("1: $\\worse$", "$\\bad$", "by odd", "by year"))


def test_json_has_no_nan_for_an_unused_topic(path, capsys, monkeypatch):
    share = np.random.default_rng(0).random(400)
    with_weights(path, np.column_stack([share, 1 - share, 0 * share]), monkeypatch)
    assert main(["effects", str(path), "party", "--cluster", "speech", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (facts["n_documents"], facts["n_empty"], facts["n_clusters"]) == (399, 1, 45)
    assert [row["p_value"] is None for row in facts["effects"]] == [False] * 6 + [True] * 3


def test_the_docs_run(path, monkeypatch, capsys):
    monkeypatch.chdir(path.parent)
    exec(*code_blocks("python", "docs/effects.md"), {})
    assert (path.parent / "trend.png").exists()
    assert main(shlex.split(*code_blocks("sh", "docs/effects.md"))[1:]) == 0
    assert "I(date >= '2020-07')" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("ours", "theirs", "cluster"),
    [
        ("party", "party", None),
        ("party * bs(year, df=4)", "party * bs(year, df=4)", "speech"),
        ("is_live + page count", "is_live + pages", None),
    ],
)
def test_prevalence_is_what_statsmodels_predicts(path, table, ours, theirs, cluster):
    found = dask_apm.prevalence(path, ours, cluster=cluster, topics=[2, 0])
    assert found.topic.unique().tolist() == [2, 0]
    assert list(found)[-4:] == ["estimate", "low", "high", "name"]
    rows = found[found.topic == 2].rename(columns={"page count": "pages"})
    rows, fit = rows[:: len(rows) // 6 or 1], reference(table, theirs, 2)
    np.testing.assert_allclose(rows.estimate, fit.predict(rows), atol=1e-8)
    expected = numbers(fit, cluster, np.asarray(fit._transform_predict_exog(rows)[0]))
    np.testing.assert_allclose(rows[["low", "high"]], expected[:, 2:4], atol=1e-4)


def test_the_bands_cover_a_planted_curve(path, columns, monkeypatch):
    def curve(rows):
        return 0.3 + (rows.party == "R") * 0.2 * ((rows.year - 1985) / 35) ** 2

    mean = curve(columns).to_numpy()[:, None]
    runs = np.random.default_rng(0).beta(2 * mean, 2 * (1 - mean), (400, 100))
    model = with_weights(path, runs, monkeypatch)
    monkeypatch.setattr("dask_apm.api.groups.topic_names", lambda _: [])
    found = dask_apm.prevalence(model, "party * bs(year, df=4)", cluster=False)
    assert 0.93 < curve(found).between(found.low, found.high).mean() < 0.98


def test_a_curve_keeps_to_its_group_s_range(path, table):
    found = dask_apm.prevalence(path, "party * date", where="party != 'I' or date > '2020'")
    dates = table.date[(table.party == "I") & (table.date >= "2021")]
    assert found.date[found.party == "I"].between(dates.min(), dates.max()).all()
    assert found.date.isin(table.date).all()


def test_the_figures_show_the_table(path):
    lines = dask_apm.prevalence(path, "odd * year", topics=[1, 0])
    first = lines.figure.axes[0]
    assert first.get_title().startswith("1: ")
    for line, (_, rows) in zip(first.lines, lines[lines.topic == 1].groupby("odd"), strict=True):
        np.testing.assert_allclose(line.get_xydata(), rows[["year", "estimate"]])

    means = dask_apm.prevalence(path, "is_live")
    (axes,) = means.figure.axes
    differences = np.diff(means.estimate.to_numpy().reshape(3, 2)).ravel()
    np.testing.assert_allclose(axes.collections[1].get_offsets()[:, 0], np.sort(differences)[::-1])
    assert "is_live = True minus is_live = False" in axes.get_xlabel()
    assert len(dask_apm.prevalence(path, "party").figure.axes) == 3


@pytest.mark.parametrize("formula", ["party", "odd * date", "is_live", "year + page count"])
def test_the_command_of_prevalence(path, formula, tmp_path, capsys):
    command = ["prevalence", str(path), formula, "--topics", "2,1"]
    assert not main([*command, "--plot", str(tmp_path / "figure.png")])
    shown = capsys.readouterr().out
    assert shown.index("Topic 2") < shown.index("Topic 1")
    assert "\x1b" not in shown
    assert (tmp_path / "figure.png").stat().st_size > 5000
    main([*command, "--json"])
    rows = pd.DataFrame(json.loads(capsys.readouterr().out)["prevalence"])
    np.testing.assert_allclose(rows.low, dask_apm.prevalence(path, formula, topics=[2, 1]).low)
