// The overview of all topics.

const CARD_WORDS = 10;
const CARD_EDGES = 3;

const stabilityOf = (topic) =>
  `stability ${topic.stability.toFixed(2)}` +
  (isUnstable(topic) ? ", so other documents may not give this topic" : "");

function summaryPanel(open) {
  const card = (topic) => {
    const edges = topic.edges
      .filter((edge) => edge.strength > 0 && !edge.isFaint)
      .slice(0, CARD_EDGES)
      .map((edge) => pair(nameOf(edge.word), nameOf(edge.neighbor), true));
    return button(`card-${topic.number}`, "card", () => open(topic), false, [
      measure(topic, topic.prevalence, bySize[0].prevalence),
      element("strong", {}, swatch(topic.color), isolated(topic.name)),
      element("span", {}, series(topic.leading.slice(0, CARD_WORDS).map(nameOf))),
      element("span", { className: "plain quiet" }, commas(edges)),
      isUnstable(topic) && element("span", { className: "quiet" }, stabilityOf(topic)),
    ]);
  };
  return [
    quiet(
      `Each ${UNIT} blends a few topics. A topic has leading words, and a graph of the pairs of `,
      `words that go together in its ${UNIT}s. Choose one to see its graph, and the text behind it.`,
    ),
    roving("cards", byFamily(card)),
  ];
}
