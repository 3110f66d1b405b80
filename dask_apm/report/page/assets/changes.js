// What a re-fit changed in a topic, or in the whole model.

const EDGE_CHANGES = ["appeared", "vanished", "changed sign"];
const nChanged = (changes, change) => changes[`n_${change.replace(" ", "_")}`];
const changeNote = (changes) =>
  `Was ${evenPercent(changes.old_prevalence)}. Edges: ${whole(changes.n_appeared)} appeared, ` +
  `${whole(changes.n_vanished)} vanished.`;

// `n` counts all that there are, of which the page may not have every one.
function changeList(heading, items, n, shown, table) {
  const name = heading.toLowerCase();
  const unnamed = content.changes.is_whole
    ? "which may be names that were removed from the corpus"
    : `since version ${content.changes.old_version} is no longer stored`;
  return (
    n > 0 && [
      titled(element("h4", {}, heading), items.length > 0 && tableTool(name, table)),
      element("p", { className: "plain" }, [
        shown(items.slice(0, LISTED)),
        andMore(`more ${name}`, items.length - LISTED, () => openTable(name, table())),
      ]),
      n > items.length && quiet(`Not listed are ${whole(n - items.length)}, ${unnamed}.`),
    ]
  );
}

// Earlier releases stored fewer lists.
const changedWords = (heading, words = [], n = words.length) =>
  changeList(heading, words, n, series, () => ({
    title: heading,
    rows: words.map((word) => ({ word })),
  }));

function changedEdges(shown, change, go) {
  // Each topic's first, and then each one's second.
  const found = shown
    .flatMap((topic) =>
      topic.changes.edges
        .filter((edge) => edge[2] === change)
        .map((edge, turn) => [topic, ...edge, turn]),
    )
    .sort((one, other) => one.at(-1) - other.at(-1));
  const edgeOf = ([topic, one, other]) =>
    edgeBetween(topic, wordCalled.get(one), wordCalled.get(other));
  const open = (item) => go({ topic: item[0], edge: edgeOf(item) }, false);
  const chip = (item, at) => {
    const drawn = pair(item[1], item[2], item[4]);
    return edgeOf(item) ? button(`${change} ${at}`, "chip", () => open(item), null, drawn) : drawn;
  };
  const row = ([topic, word, neighbor, , attracts]) => ({
    ...{ word, neighbor, relation: attracts ? "attract" : "less often together" },
    ...{ topic: topic.number, name: topic.name, change },
  });
  const [heading, n] = [
    `Edges that ${change}`,
    shown.reduce((sum, topic) => sum + nChanged(topic.changes, change), 0),
  ];
  const table = () => ({
    title: heading,
    rows: found.map(row),
    open: (place) => open(found[place]),
  });
  const listed = (items) => element("span", { className: "pairs roving" }, items.map(chip));
  return changeList(heading, found, n, listed, table);
}

function changesPanel(topic, go) {
  const [all, own] = [content.changes, topic?.changes];
  const row = ({ number, name, prevalence, changes }) => ({
    ...{ topic: number, name, old_prevalence: significant(changes.old_prevalence) },
    ...{ prevalence: significant(prevalence), word_shift: significant(changes.word_shift) },
    ...Object.fromEntries(EDGE_CHANGES.map((change) => [change, nChanged(changes, change)])),
    ...{ rising: changes.rising_words.join(", "), falling: changes.falling_words.join(", ") },
  });
  const title = `Since version ${all.old_version}`;
  const beyond = all.rising_words ? ", beyond the whole model" : "";
  return [
    titled(
      element("h3", {}, title),
      tableTool("changes", () => ({ title, rows: listedTopics.map(row) })),
    ),
    own && [
      quiet(
        `The topic was ${evenPercent(own.old_prevalence)} of the corpus. `,
        `${percent(own.word_shift)} of its tokens moved to other words.`,
      ),
      changedWords(`Rising words${beyond}`, own.rising_words),
      changedWords(`Falling words${beyond}`, own.falling_words),
    ],
    EDGE_CHANGES.map((change) => changedEdges(topic ? [topic] : bySize, change, go)),
    all.edges_note && quiet(all.edges_note),
    (!topic || topics.length === 1) && [
      all.typicality_note && quiet(`Typicality: ${all.typicality_note}.`),
      ["rising", "falling"].map((way) =>
        changedWords(`Words ${way} in the whole model`, all[`${way}_words`]),
      ),
      ["entered", "left"].map((way) =>
        changedWords(
          `Words that ${way} the whole model`,
          all[`words_${way}`],
          all[`n_words_${way}`],
        ),
      ),
    ],
  ];
}
