// The list of topics, and the text around a topic's picture.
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
        `${counted(changes.n_words_entered, "word")} entered and ${whole(changes.n_words_left)} left. `,
        button(
          "to-changes",
          "link on-screen",
          () => byId("changes").scrollIntoView(),
          null,
          "See what changed",
        ),
      ),
    content.untested_note && quiet(content.untested_note),
    warnings.map((text) => element("p", { className: "warning" }, `Warning: ${text}.`)),
  ];
}

const measure = (topic, share, largest, shown = evenPercent) =>
  element("span", { className: "measure" }, [
    element("b", {}, `Topic ${topic.number}`),
    bar(share / largest),
    figure(shown(share)),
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
    const before = topic.changes && `was ${evenPercent(topic.changes.old_prevalence)}`;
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

function headingPanel(topic) {
  return [
    element("h2", { id: "subject", tabIndex: -1 }, topic ? titleOf(topic) : "All topics"),
    quiet(
      topic && `${evenPercent(topic.prevalence)} of the corpus · `,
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
  return [
    `Bold words lead the topic, larger ones are commoner, and colors tell sub-themes apart. ${linesNote(edges)}`,
    onScreen(
      " Select a word or a line. Drag or use the arrow keys to pan, and pinch or Ctrl-scroll to zoom.",
    ),
  ];
}

function leadingPanel(topic, go) {
  const largest = Math.max(...topic.leading.map((word) => shareOf(topic, word))) || 1;
  const row = (word) =>
    button(`word-${word}`, "row", () => go({ word }), false, [
      element("span", { className: "name", title: nameOf(word) }, isolated(nameOf(word))),
      bar(shareOf(topic, word) / largest),
      figure(percent(shareOf(topic, word))),
    ]);
  const [name, note] = [
    `topic-${topic.number}-words`,
    "Those that set the topic apart, with their shares of its tokens.",
  ];
  const rows = topic.leading.map((word) => ({
    name: shortLabel(word),
    share: shareOf(topic, word),
  }));
  const figureOf = () => ({
    title: `Leading words of ${plainTitleOf(topic)}`,
    caption: note,
    body: barsPicture([{ rows }]),
  });
  const uses = [...topic.words.values()];
  const table = () => ({
    title: ["Words of ", titleOf(topic)],
    rows: uses.map(({ word, rank, share }) => ({ word: nameOf(word), rank, share })),
    note: "They are ranked by relevance. A word that other topics use more may be missing.",
    open: (place) => go({ word: uses[place].word }),
  });
  return [
    titled(
      element("h3", {}, "Leading words"),
      pictureTools(name, figureOf),
      tableTool(name, table),
    ),
    quiet(note),
    roving("", topic.leading.map(row)),
  ];
}
