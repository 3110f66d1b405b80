// The groups of a kept column, and their shares of the topics.

const CLUSTER = content.clusters ? (content.clusters.are_texts ? "text" : "cluster") : UNIT;

function clustersNote() {
  if (!content.clusters) return `The ${UNIT}s are taken to be independent.`;
  if (content.clusters.are_texts) return "The passages of one text count as one cluster.";
  return `The ${UNIT}s with the same “\u2068${content.clusters.column}\u2069” count as one cluster.`;
}

const groupSize = (nDocuments, nClusters) =>
  counted(nDocuments, UNIT) + (content.clusters ? ` in ${counted(nClusters, CLUSTER)}` : "");

const sharesOf = (column, topic) =>
  column.names.map((name, at) => {
    const [share, low, high] = [column.prevalence, column.low, column.high].map(
      (all) => all[topic.number][at],
    );
    const note =
      low === null ? `(one ${CLUSTER}: no interval)` : `(${interval(low, high, evenPercent)})`;
    return { name, share, low, high, note, text: `${evenPercent(share)} ${note}` };
  });

function groupsPanel({ topic, column }, go) {
  const option = (kept) => element("option", { selected: kept === column }, kept.column);
  const choice = element(
    "select",
    { id: "column", ariaLabel: "Column" },
    content.groups.map(option),
  );
  choice.onchange = () => go({ column: content.groups[choice.selectedIndex] });
  const heading = element(
    "h3",
    {},
    "By ",
    content.groups.length > 1 ? choice : isolated(column.column),
  );
  const sizes = column.names.map((name, at) => [
    element("b", {}, isolated(name)),
    ` ${groupSize(column.n_documents[at], column.n_clusters[at])}`,
  ]);
  const sizeLine = element(
    "p",
    { className: "plain sizes" },
    sizes.map((size) => element("span", {}, size)),
  );
  if (topics.length === 1) return [heading, sizeLine, contrastPanel(column, undefined, go)];

  const shown = topic ? [topic] : listedTopics;
  const panels = shown.map((one) => ({ topic: one, rows: sharesOf(column, one) }));
  const largest =
    Math.max(...panels.flatMap(({ rows }) => rows.map((row) => row.high ?? row.share))) || 1;
  const caption = `A topic's mean share of each group's ${UNIT}s, with its 95% interval. ${clustersNote()}`;
  const figureOf = () => ({
    title: `Prevalence by ${column.column}`,
    caption,
    body: barsPicture(panels.map((panel) => ({ ...panel, title: plainTitleOf(panel.topic) }))),
  });
  const row = (one, { name, share, low, high }, at) => ({
    ...{ topic: one.number, name: one.name, group: name, [`${UNIT}s`]: column.n_documents[at] },
    ...{
      clusters: content.clusters ? column.n_clusters[at] : undefined,
      prevalence: share,
      low,
      high,
    },
  });
  const table = () => ({
    title: ["Prevalence by ", isolated(column.column)],
    rows: panels.flatMap((panel) => panel.rows.map((values, at) => row(panel.topic, values, at))),
  });
  const name = `${topic ? `topic-${topic.number}` : "topics"}-by-${column.column}`;
  return [
    titled(heading, pictureTools(name, figureOf), tableTool(name, table)),
    quiet(caption),
    sizeLine,
    element(
      "div",
      { className: "cards" },
      panels.map((panel) => sharesPanel(panel, largest, !topic)),
    ),
    contrastPanel(column, topic, go),
  ];
}

function sharesPanel({ topic, rows }, largest, isOneOfMany) {
  const row = ({ name, share, low, high, note }) => {
    const style = `left: ${(100 * low) / largest}%; width: ${(100 * (high - low)) / largest}%`;
    return element("div", { className: "interval" }, [
      element("span", { className: "name", title: name }, isolated(name)),
      element(
        "span",
        { className: "track" },
        bar(share / largest),
        element("span", { className: "range", style }),
      ),
      figure([evenPercent(share), element("span", { className: "quiet" }, ` ${note}`)]),
    ]);
  };
  return element(
    "div",
    { className: "shares", style: `contain-intrinsic-block-size: auto ${19 * rows.length + 38}px` },
    isOneOfMany && element("h4", {}, titleOf(topic)),
    rows.map(row),
  );
}
