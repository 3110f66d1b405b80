// The overview of all topics.

const CARD_WORDS = 10;
const CARD_EDGES = 3;

const stabilityOf = (topic) =>
  `stability ${topic.stability.toFixed(2)}` +
  (isUnstable(topic) ? ", so other documents may not give this topic" : "");

const firstEdges = (topic) =>
  topic.edges.filter((edge) => edge.strength > 0 && !edge.isFaint).slice(0, CARD_EDGES);
const firstWords = (topic) => topic.leading.slice(0, CARD_WORDS).map(nameOf);

function summaryTable(open) {
  const row = (topic) => ({
    topic: topic.number,
    name: topic.name,
    family: families.find((family) => family.topics.includes(topic)).name,
    prevalence: significant(topic.prevalence),
    stability: topic.stability === null ? undefined : Number(topic.stability.toFixed(2)),
    n_edges: topic.n_edges,
    words: firstWords(topic).join(", "),
    edges: firstEdges(topic)
      .map((edge) => endsOf(edge).map(nameOf).join(" + "))
      .join(", "),
  });
  return {
    title: "All topics",
    rows: listedTopics.map(row),
    open: (place) => open(listedTopics[place]),
  };
}

function summaryPanel(open) {
  const card = (topic) => {
    const edges = firstEdges(topic).map((edge) =>
      pair(nameOf(edge.word), nameOf(edge.neighbor), true),
    );
    return button(`card-${topic.number}`, "card", () => open(topic), false, [
      measure(topic, topic.prevalence, bySize[0].prevalence),
      element("strong", {}, swatch(topic.color), isolated(topic.name)),
      element("span", {}, series(firstWords(topic))),
      element("span", { className: "plain quiet pairs" }, edges),
      topic.changes && element("span", { className: "quiet" }, changeNote(topic.changes)),
      isUnstable(topic) && element("span", { className: "quiet" }, stabilityOf(topic)),
    ]);
  };
  const note = quiet(
    `Each ${UNIT} blends a few topics. A topic has leading words, and a graph of the pairs of `,
    `words that go together in its ${UNIT}s.`,
    onScreen(" Choose one to see its graph, and the text behind it."),
  );
  return [
    titled(
      element("h3", {}, "The topics"),
      tableTool("topics", () => summaryTable(open)),
    ),
    note,
    roving("cards", byFamily(card)),
  ];
}
