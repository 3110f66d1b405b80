"""From texts to a page in one call, and how its result is shown in a terminal or a notebook."""

import html
import sys
from pathlib import Path
from typing import Any

from dask_apm.api.exploration import Exploration, page_in
from dask_apm.api.model import Model
from dask_apm.ingest_options import ExploreOptions, shows_options
from dask_apm.report.escapes import printable
from dask_apm.report.text import paragraph
from dask_apm.storage.location import PathLike


@shows_options(ExploreOptions)
def explore(
    source: Any,
    out: PathLike,
    n_topics: int | None = None,
    *,
    language: str | None = None,
    title: str | None = None,
    **options: Any,
) -> "ExploredModel":
    """Clean some texts, choose the number of topics, fit them, and write their page.

    It ends by printing what it decided and where the page is. A notebook shows both, with the page
    itself. The same call goes on where an earlier one stopped, and re-fits the model if documents
    have since been added to the corpus or removed from it.

    Parameters
    ----------
    source
        Texts, in any form that `ingest` takes. They are read more than once, so those of an
        iterator are held in memory.
    out
        A local folder, which gets ``corpus.zarr``, ``model.zarr`` and ``report.html``.
    n_topics
        The number of topics. By default it is chosen.
    language
        Such as "fr", or several as "fr,en". It decides the stop words, the lemmas and the
        splitting into words. By default it is found.
    title
        The page's heading. By default it has the name of the source's file.
    stop_words
        In place of those of `language`, a file of stop words, or "none". In Python, also a list.
    max_words, seed
        As for `fit`.
    metadata_columns
        Columns to keep. By default those that are dates, or whose values recur.
    cluster_column
        A column within whose values documents are not independent, such as the author or the film.
        By default it is the thread of a mail, or it is found. False takes the documents for
        independent.
    overwrite
        Replace stores in the folder that were made from other texts or with other options.
        In Python, a `tokenizer` may have changed unseen, so with one they are always replaced.
    **options
        The other options of `ingest` that describe texts. They are always cleaned, and kept whole.

    Returns
    -------
    Model
        It also has ``decisions``, a list of sentences, and ``page``, the full path of the page. A
        copy of it lacks those two.

    Examples
    --------
    >>> model = explore(pd.read_csv("news.csv"), "news", n_topics=2)
    >>> model.decisions
    ["Kept the columns 'outlet', 'date', for holding dates or few values."]
    >>> model.page.name
    'report.html'
    """
    page = page_in(out, "out")
    exploration = Exploration(source, out, options)
    fitted = exploration.run(n_topics, language, title, page)
    model = ExploredModel(fitted, exploration.decisions, page.absolute())
    model._announce(progress=options.get("progress", ExploreOptions.progress))
    return model


class ExploredModel(Model):
    """A model, with what `explore` decided and the page that it wrote."""

    def __init__(self, model: Model, decisions: list[str], page: Path) -> None:
        super().__init__(model._stored)
        self.decisions, self.page, self._is_displayed = decisions, page, False

    def _announce(self, *, progress: bool) -> None:
        ipython = sys.modules.get("IPython")  # A notebook has imported it already.
        if ipython and hasattr(ipython.get_ipython(), "kernel"):
            from IPython.display import display

            shown = {"text/plain": self._outcome(), "text/html": self._outcome_html()}
            display(shown, raw=True)
            self._is_displayed = True
        elif progress and sys.stderr:
            print(self._outcome(), file=sys.stderr)

    def _outcome(self) -> str:
        opening = f"Open the report in a browser: {self.page.as_uri()}"
        return "\n".join([*map(paragraph, self.decisions), opening])

    def _outcome_html(self) -> str:
        """The page travels inside its frame, since a notebook's server may not serve the folder."""
        notes = [*self.decisions, f"The page is at {printable(str(self.page))}"]
        items = "".join(f"<li>{html.escape(note)}</li>" for note in notes)
        # Without a base, the page's own links would lead to the notebook's address.
        page = self.page.read_text("utf-8").replace("<head>", '<head><base href="about:srcdoc">', 1)
        # The sandbox keeps the page's scripts from the notebook, and the classes keep MathJax off.
        return (
            f'<ul class="tex2jax_ignore mathjax_ignore">{items}</ul>'
            '<iframe title="Topics" sandbox="allow-scripts" '
            f'style="width: 100%; height: 760px; border: 0" srcdoc="{html.escape(page)}"></iframe>'
        )

    def _repr_html_(self) -> str | None:
        """With the page, for a notebook that could not be told to display it."""
        table = super()._repr_html_()
        if table is None or self._is_displayed or not self.page.is_file():
            return table
        return table + self._outcome_html()
