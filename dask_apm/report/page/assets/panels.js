// The text around the figures. `go` takes a change of what is shown.

const label = (topic, n) => series(topic.leading.slice(0, n).map(nameOf));

function factsPanel() {
  const { facts, changes, warnings } = content;
  const sizes = [
    counted(facts.n_topics, "topic"),
    facts.n_documents > 0 && counted(facts.n_documents, "document"),
    counted(facts.n_words, "word"),
    `${facts.model} model, version ${facts.version}`,
  ];
  return [
    quiet(sizes.filter(Boolean).join(" · ")),
    changes &&
      quiet(
        `Re-fitted from version ${changes.old_version}, which had `,
        `${counted(changes.old_n_documents, "document")}. `,
        `${counted(changes.n_words_entered, "word")} entered and ${whole(changes.n_words_left)} left.`,
      ),
    content.untested_note && quiet(content.untested_note),
    warnings.map((text) => element("p", { className: "warning" }, `Warning: ${text}.`)),
  ];
}

function topicButton(topic, state, onclick, share, largest, note) {
  const measure = [
    element("b", {}, `Topic ${topic.number}`),
    bar(share / largest),
    figure(percent(share)),
  ];
  return element(
    "button",
    {
      className: "topic",
      id: `topic-${topic.number}`,
      ariaCurrent: topic === state.topic,
      onclick,
    },
    element("span", { className: "measure" }, measure),
    topic.name && element("strong", {}, isolated(topic.name)),
    element("span", {}, label(topic, 4)),
    note && element("span", { className: "quiet" }, note),
  );
}

function overviewPanel(state, go) {
  const ordered = [...topics].sort((one, other) => other.prevalence - one.prevalence);
  const button = (topic) => {
    const before = topic.changes && `was ${percent(topic.changes.old_prevalence)}`;
    return topicButton(
      topic,
      state,
      () => go({ topic }),
      topic.prevalence,
      ordered[0].prevalence,
      before,
    );
  };
  return [quiet("Each topic's share of the corpus"), ordered.map(button)];
}

function searchPanel(state, go) {
  const { found, sought } = state;
  if (!found.length) {
    return quiet(
      `None of the model's ${whole(content.words.length)} words matches. A fit leaves out stop words and rare words.`,
    );
  }
  const offer = (word) =>
    element(
      "button",
      {
        className: "chip",
        id: `found-${word}`,
        ariaCurrent: word === sought,
        onclick: () => go({ sought: word }),
      },
      isolated(nameOf(word)),
    );
  const holders = topicsWith(sought);
  const button = (topic) => {
    const [own, first] = [topic, holders[0]].map((holder) => holder.words.get(sought));
    const near = edgesOf(topic, sought)
      .filter((edge) => edge.strength > 0)
      .slice(0, 3);
    const names = near.map((edge) => nameOf(edge.word === sought ? edge.neighbor : edge.word));
    const note = [`rank ${whole(own.rank)}`, names.length > 0 && ["; attracts ", series(names)]];
    return topicButton(
      topic,
      state,
      () => go({ topic, word: sought }),
      own.share,
      first.share,
      note,
    );
  };
  return [
    found.length > 1 &&
      chips([
        found.slice(0, 8).map(offer),
        found.length > 8 && quiet(`and ${whole(found.length - 8)} more`),
      ]),
    quiet("The share of “", isolated(nameOf(sought)), "” in the topics that use it most"),
    holders.map(button),
  ];
}

function headingPanel(topic) {
  return [
    element("h2", {}, `Topic ${topic.number}: `, topic.name ? isolated(topic.name) : label(topic, 3)),
    quiet(`${percent(topic.prevalence)} of the corpus · ${counted(topic.n_edges, "edge")}`),
  ];
}

function leadingPanel(topic, go) {
  const words = topic.leading;
  const share = (word) => topic.words.get(word).share;
  const row = (word) =>
    element("button", { className: "row", id: `word-${word}`, onclick: () => go({ word }) }, [
      element("span", {}, isolated(nameOf(word))),
      bar(share(word) / Math.max(...words.map(share))),
      figure(percent(share(word))),
    ]);
  return (
    words.length > 0 && [
      element("h3", {}, "Leading words"),
      quiet("Those that set the topic apart, with their shares of its tokens"),
      words.map(row),
    ]
  );
}

function edgeChips(edges, state, go) {
  const chip = (edge) =>
    element(
      "button",
      { className: "chip", ariaCurrent: edge === state.edge, onclick: () => go({ edge }) },
      pair(nameOf(edge.word), nameOf(edge.neighbor), edge.strength > 0),
    );
  return chips(edges.map(chip));
}

function selectionPanel(state, go) {
  const { topic, word, edge } = state;
  const close = element(
    "button",
    { id: "close", ariaLabel: "Clear the selection", onclick: () => go({}) },
    "×",
  );
  if (edge) return [close, edgePanel(topic, edge)];
  if (word === undefined) return topicDocumentsPanel(topic);
  const own = topic.words.get(word);
  const edges = edgesOf(topic, word);
  return [
    close,
    element("h3", {}, isolated(nameOf(word))),
    own && quiet(`${percent(own.share)} of this topic's tokens, at rank ${whole(own.rank)}`),
    edges.length
      ? [element("h4", {}, "Strong edges"), edgeChips(edges, state, go)]
      : quiet("This page holds no edge of it in this topic."),
  ];
}

function edgePanel(topic, edge) {
  const [word, neighbor] = [edge.word, edge.neighbor].map(nameOf);
  const attracts = edge.strength > 0;
  const side = (held, absent) => [
    ["With “", isolated(nameOf(held)), "” and without “", isolated(nameOf(absent)), "”"],
    documentsFor(topic, `${edge.number} ${held}`),
  ];
  const lists = attracts
    ? [["Documents with both words", documentsFor(topic, edge.number)]]
    : [side(edge.word, edge.neighbor), side(edge.neighbor, edge.word)];
  const absence = content.evidence
    ? "This page holds documents only for the edges that the slider reaches."
    : NO_CORPUS;
  return [
    element("h3", {}, isolated(word), " and ", isolated(neighbor), ` ${relation(edge)}`),
    quiet(
      `They are ${attracts ? "more" : "less"} often together than the topic and the other words `,
      `predict. Strength ${edge.strength}.`,
    ),
    edge.zScore !== undefined &&
      quiet(
        `Support ${whole(edge.support)}: the documents with both words, each counted by its `,
        `weight on the topic. z-score ${edge.zScore}.`,
      ),
    lists[0][1]
      ? lists.map(([heading, documents]) => [
          element("h4", {}, heading),
          documentList(documents, [word, neighbor]),
        ])
      : quiet(absence),
  ];
}

const NO_CORPUS = "To see documents here, make the report with its corpus option.";

function topicDocumentsPanel(topic) {
  const documents = documentsFor(topic, "topic");
  return [
    element("h3", {}, "Typical documents"),
    documents ? documentList(documents, []) : quiet(NO_CORPUS),
  ];
}

function documentList(documents, words) {
  // Where the corpus keeps no text, a document's commonest words stand for it.
  const text = (preview) =>
    Array.isArray(preview)
      ? element(
          "p",
          {},
          element("em", {}, "Commonest words: "),
          series(preview.map((word) => marked(nameOf(word), words))),
        )
      : element("p", { dir: "auto" }, marked(preview, words), [...preview].length >= 200 && "…");
  const entry = ({ id, length, preview, weight }) =>
    element(
      "div",
      { className: "document" },
      text(preview),
      quiet(
        "Document ",
        isolated(id),
        ` · ${counted(length, "token")} · ${percent(weight)} this topic`,
      ),
    );
  return documents.length ? documents.map(entry) : quiet("The corpus has none in this topic.");
}

function marked(text, words) {
  const wanted = words.map(folded);
  const pieces = text.split(/([\p{L}\p{M}\p{N}]+)/u);
  return pieces.map((piece) =>
    wanted.includes(folded(piece)) ? element("mark", {}, piece) : piece,
  );
}

function changesPanel({ changes }) {
  if (!changes) return null;
  const still = (...children) => element("span", { className: "chip" }, children);
  const list = (heading, items, n = items.length) =>
    items.length > 0 && [
      element("h4", {}, heading),
      chips([items, n > items.length && quiet(`and ${whole(n - items.length)} more`)]),
    ];
  const weight = (edge) => (edge.change === "vanished" ? edge.old_weight : edge.new_weight);
  const edges = (change) =>
    list(
      `Edges that ${change}`,
      changes.edges
        .filter((edge) => edge.change === change)
        .map((edge) => still(pair(edge.word, edge.neighbor, weight(edge) > 0))),
      changes[`n_${change.replace(" ", "_")}`],
    );
  // A summary in format 1 has only their numbers.
  const vocabulary = (change) =>
    list(
      `Words that ${change} the whole model`,
      (content.changes[`words_${change}`] ?? []).map((word) => still(isolated(word))),
      content.changes[`n_words_${change}`],
    );
  return [
    element("h3", {}, `Since version ${content.changes.old_version}`),
    quiet(
      `The topic was ${percent(changes.old_prevalence)} of the corpus. `,
      `${percent(changes.word_shift)} of its tokens moved to other words.`,
    ),
    list(
      "Rising words",
      changes.rising_words.map((word) => still(isolated(word))),
    ),
    list(
      "Falling words",
      changes.falling_words.map((word) => still(isolated(word))),
    ),
    ["appeared", "vanished", "changed sign"].map(edges),
    content.changes_note && changes.edges.length > 0 && quiet(content.changes_note),
    ["entered", "left"].map(vocabulary),
  ];
}
