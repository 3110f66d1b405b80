// The groups of a kept column: their shares of the topics, and the edges in which they differ.

function groupsPanel({ topic, column }, go) {
  const option = (kept) => element("option", { selected: kept === column }, kept.column);
  const choice = element(
    "select",
    { id: "column", ariaLabel: "Column" },
    content.groups.map(option),
  );
  choice.onchange = () => go({ column: content.groups[choice.selectedIndex] });
  const hasShares = topics.length > 1;
  return [
    element("h3", {}, "By ", content.groups.length > 1 ? choice : isolated(column.column)),
    hasShares && [
      quiet(
        `A topic's mean share of each group's ${UNIT}s, with its 95% interval. `,
        clustersNote(column),
      ),
      element(
        "div",
        { className: "cards" },
        (topic ? [topic] : listedTopics).map((shown) => prevalencePanel(column, shown, !topic)),
      ),
    ],
    !(topic && hasShares) && contrastPanel(column),
  ];
}

function clustersNote({ cluster, is_by_text: isByText }) {
  if (isByText) return "The passages of one text count as one cluster.";
  if (cluster === null) return `The ${UNIT}s are taken to be independent.`;
  return [`The ${UNIT}s with the same `, quoted(cluster), " count as one cluster."];
}

function prevalencePanel(column, topic, isOneOfMany) {
  const highs = (shown) =>
    column.prevalence[shown.number].map((share, at) => share + column.margin[shown.number][at]);
  const largest = Math.min(Math.max(...(isOneOfMany ? topics : [topic]).flatMap(highs)), 1) || 1;
  const lone = column.is_by_text ? "text" : column.cluster === null ? UNIT : "cluster";
  const row = (name, at) => {
    const [share, margin] = [column.prevalence[topic.number][at], column.margin[topic.number][at]];
    const [low, high] = [Math.max(share - margin, 0), Math.min(share + margin, 1)];
    const style = `left: ${(100 * low) / largest}%; width: ${(100 * (high - low)) / largest}%`;
    const points = (part) => (100 * part).toFixed(1);
    return element(
      "div",
      { className: "interval", title: counted(column.n_documents[at], UNIT) },
      element("span", {}, isolated(name)),
      element("span", { className: "track" }, [
        bar(share / largest),
        element("span", { className: "range", style }),
      ]),
      figure(`${points(share)}% ${margin === null ? `(one ${lone}: no interval)` : `± ${points(margin)}`}`),
    );
  };
  return element(
    "div",
    {},
    isOneOfMany && element("h4", {}, titleOf(topic)),
    column.names.map(row),
  );
}

function contrastPanel({ column, contrast }) {
  const heading = element("h3", { style: "margin-top: 22px" }, "Edges that differ between groups");
  if (!contrast) return [heading, quiet("To see them, make the report with its corpus option.")];
  const line = (label, ...items) =>
    element(
      "p",
      { className: "plain" },
      element("span", { className: "quiet" }, `${label}: `),
      items,
    );
  const links = ([side, { n, pairs }]) =>
    n > 0 &&
    line(
      `Links ${side}`,
      commas(
        pairs.map(([one, other, factor]) => [pair(one, other, true), ` ×${factor.toPrecision(2)}`]),
      ),
      andMore(n - pairs.length),
    );
  const group = (found) =>
    element(
      "div",
      { className: "contrast" },
      element("h4", {}, isolated(found.name)),
      Object.entries(found.links).map(links),
      Object.values(found.links).every(({ n }) => !n) && quiet("No edge was found to differ."),
      found.words.length > 0 && line("Uses more", series(found.words)),
    );
  return [
    heading,
    quiet(
      "Each group is set against the rest. A factor says how many times as often two words meet ",
      "in it, given how often it uses each. Up to 5% of these differences are expected to be ",
      "false. This page holds no documents for them; to read some, search ",
      element("code", {}, "corpus.where(…)"),
      [" on ", quoted(column), " with "],
      element("code", {}, "model.top_documents"),
      ".",
    ),
    contrast.notes.map((text) => element("p", { className: "warning" }, `Note: ${text}.`)),
    element("div", { className: "cards" }, contrast.groups.map(group)),
  ];
}
