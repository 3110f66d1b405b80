// The list of topics, the search, and the text around a topic's picture.
// `go` takes a change of what is shown.

function factsPanel() {
  const { facts, changes, warnings, timeline } = content;
  const sizes = [
    facts.n_documents > 0 && counted(facts.n_documents, UNIT),
    timeline && `${timeline.period[0]} to ${timeline.period.at(-1)}`,
    counted(facts.n_words, "word"),
    counted(facts.n_topics, "topic"),
    `${facts.model} model, version ${facts.version}`,
  ];
  return [
    quiet(sizes.filter(Boolean).join(" · ")),
    changes &&
      quiet(
        `Re-fitted from version ${changes.old_version}, which had `,
        `${counted(changes.old_n_documents, UNIT)}. `,
        `${counted(changes.n_words_entered, "word")} entered and ${whole(changes.n_words_left)} left.`,
      ),
    content.untested_note && quiet(content.untested_note),
    warnings.map((text) => element("p", { className: "warning" }, `Warning: ${text}.`)),
  ];
}

const measure = (topic, share, largest) =>
  element("span", { className: "measure" }, [
    element("b", {}, `Topic ${topic.number}`),
    bar(share / largest),
    figure(percent(share)),
  ]);

const byFamily = (entry) =>
  families.map(({ name, topics: kin }) => [
    name && element("h3", { className: "family" }, swatch(kin[0].color), isolated(name)),
    kin.map(entry),
  ]);

function topicButton(topic, state, onclick, size, note) {
  return button(`topic-${topic.number}`, "topic", onclick, topic === state.topic, [
    size,
    topic.is_named && element("strong", {}, isolated(topic.name)),
    element("span", {}, series(topic.leading.slice(0, 4).map(nameOf))),
    note && element("span", { className: "quiet" }, note),
  ]);
}

function topicListPanel(state, go) {
  const entry = (topic) => {
    const size = measure(topic, topic.prevalence, bySize[0].prevalence);
    const before = topic.changes && `was ${percent(topic.changes.old_prevalence)}`;
    return topicButton(topic, state, () => go({ topic }), size, before);
  };
  const toOverview = () => go({ topic: undefined });
  return roving(
    "",
    topics.length > 1 &&
      button("all-topics", "", toOverview, !state.topic, element("strong", {}, "All topics")),
    byFamily(entry),
  );
}

function searchPanel(state, go) {
  const found = findWords(state.typed.trim());
  if (!found.length) {
    return quiet(
      `None of the model's ${whole(content.words.length)} words matches. A fit leaves out stop words and rare words.`,
    );
  }
  const sought = found.includes(state.sought) ? state.sought : found[0];
  const offer = (word) =>
    button(`found-${word}`, "chip", () => go({ sought: word }), word === sought, [
      isolated(nameOf(word)),
    ]);
  const holders = topicsWith(sought);
  const entry = (topic) => {
    const near = attractedWords(topic, sought).map(nameOf);
    const rank = `rank ${whole(topic.words.get(sought).rank)}`;
    const note = [rank, near.length > 0 && ["; attracts ", series(near)]];
    const size = measure(topic, shareOf(topic, sought), shareOf(holders[0], sought));
    return topicButton(topic, state, () => go({ topic, word: sought }), size, note);
  };
  return [
    !found.some((word) => isTyped(word, state.typed)) &&
      element("p", {}, quoted(state.typed.trim()), " is not in the model. The nearest is shown."),
    found.length > 1 &&
      chips([found.slice(0, 8).map(offer), found.length > 8 && quiet(andMore(found.length - 8))]),
    quiet("The share of ", quoted(nameOf(sought)), " in the topics that use it most"),
    roving("", holders.map(entry)),
  ];
}

function headingPanel(topic) {
  return [
    element("h2", { id: "subject", tabIndex: -1 }, topic ? titleOf(topic) : "All topics"),
    quiet(
      topic && `${percent(topic.prevalence)} of the corpus · `,
      (topic ?? content).edge_count,
      typeof topic?.stability === "number" && ` · ${stabilityOf(topic)}`,
    ),
  ];
}

const themesPanel = (drawing) =>
  drawing.theme_words.map((words, theme) =>
    element(
      "span",
      { className: "theme", style: `background: ${content.theme_colors[theme]}` },
      series(words.map(nameOf)),
    ),
  );

function hintPanel(topic, { edges, centre }) {
  if (centre !== undefined) {
    return [
      "The strong edges of ",
      quoted(nameOf(centre)),
      ". × goes back to the topic's picture.",
    ];
  }
  if (!edges.length) {
    return `${topic.empty_note ?? "This topic has no edges."} These are the topic's leading words.`;
  }
  return (
    "Bold words lead the topic, larger ones are commoner, and colors tell sub-themes apart. " +
    `A solid line joins words that share more ${UNIT}s than the topics predict, and a dashed ` +
    "one fewer. " +
    (edges.some((edge) => edge.isFaint) ? `${content.faint_note} ` : "") +
    "Select a word or a line. Drag to pan, and pinch or Ctrl-scroll to zoom."
  );
}

function leadingPanel(topic, go) {
  const largest = Math.max(...topic.leading.map((word) => shareOf(topic, word))) || 1;
  const row = (word) =>
    button(`word-${word}`, "row", () => go({ word }), false, [
      element("span", {}, isolated(nameOf(word))),
      bar(shareOf(topic, word) / largest),
      figure(percent(shareOf(topic, word))),
    ]);
  return [
    element("h3", {}, "Leading words"),
    quiet("Those that set the topic apart, with their shares of its tokens"),
    roving("", topic.leading.map(row)),
  ];
}

// `place` keeps the ids of two lists apart.
function edgeChips(place, edges, state, choose) {
  const isBare = (edge) => content.passages && !hasDocuments(state.topic, edge);
  const chip = (edge) =>
    button(
      `${place}-${edge.number}`,
      isBare(edge) ? "chip bare" : "chip",
      () => choose(edge),
      edge === state.edge,
      pair(nameOf(edge.word), nameOf(edge.neighbor), edge.strength > 0, edge.isFaint),
    );
  return [
    chips(edges.map(chip)),
    edges.some(isBare) && quiet("This page holds no documents for the edges in grey."),
  ];
}

function selectionPanel(state, go) {
  const { topic, word, edge } = state;
  if (word === undefined && !edge) return topicDocumentsPanel(topic);
  const close = button("close", "", () => go({ word: undefined }), false, "×");
  close.ariaLabel = "Clear the selection";
  return [close, edge ? edgePanel(topic, edge) : wordPanel(state, go)];
}

function wordPanel(state, go) {
  const { topic, word } = state;
  const [use, edges] = [topic.words.get(word), strongEdges(topic, word)];
  const options = `topic=${topic.number}, sign="both"`;
  const call = `model.neighbors(${JSON.stringify(nameOf(word))}, ${options})`;
  return [
    element("h3", {}, isolated(nameOf(word))),
    quiet(`${percent(use.share)} of this topic's tokens, and rank ${whole(use.rank)} by relevance`),
    edges.length > 0 && [
      element("h4", {}, "Strong edges"),
      edgeChips("strong", edges, state, (edge) => go({ word, edge })),
    ],
    use.isListed
      ? !edges.length && quiet("The topic's graph has no edge of this word.")
      : [quiet("This page had no room for its edges. In Python:"), element("code", {}, call)],
  ];
}

function edgePanel(topic, edge) {
  const [word, neighbor] = endsOf(edge).map(nameOf);
  return [
    element("h3", {}, isolated(word), " and ", isolated(neighbor), ` ${relation(edge)}`),
    quiet(
      edge.isFaint
        ? content.faint_note
        : `They are ${edge.strength > 0 ? "more" : "less"} often together than the topics predict.`,
      ` Strength ${edge.strength}.`,
    ),
    edge.zScore !== undefined &&
      quiet(
        `Support ${whole(edge.support)}: the ${UNIT}s with both words, each counted by its `,
        `weight on the topic. z-score ${edge.zScore}.`,
      ),
    edgeDocumentsPanel(topic, edge),
  ];
}
