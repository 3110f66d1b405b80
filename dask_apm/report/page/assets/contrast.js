// The edges and words in which the groups of a kept column differ.

const LISTED = 10;
const warning = (text) => element("p", { className: "warning" }, `Note: ${text}.`);
const timesAs = (factor) => `${factor} times as often`;

// One edge of one group, spelt out.
const workedSentence = (group, { word, neighbor, inside, outside, factor }) => [
  ["In ", quoted(group.name), ", ", quoted(nameOf(word)), " and ", quoted(nameOf(neighbor))],
  ` meet ${timesAs(inside)} as their separate use predicts, and in the rest ${timesAs(outside)}, `,
  `which makes the factor ×${factor}.`,
];

function openDifference(group, edge) {
  const side = (name, heading) =>
    lists.has(`${name} ${edge.number}`)
      ? documentList(`${name} ${edge.number}`, element("h4", {}, heading), { hasWeights: false })
      : noRoom(
          ["the documents ", name, " the group"].join(""),
          topDocumentsCall(topics[edge.topic], endsOf(edge)).replace("=corpus", "=corpus.where(…)"),
        );
  openDialog(
    [isolated(nameOf(edge.word)), " and ", isolated(nameOf(edge.neighbor))],
    [],
    element("div", { className: "scrolling" }, [
      element("p", {}, workedSentence(group, edge), ` Its q-value is ${edge.q_value}.`),
      side("inside", ["With both words, in ", quoted(group.name)]),
      side("outside", "With both words, in the rest"),
    ]),
  );
}

// These two take pairs of a group and one of its edges or words.
function differingEdgeTable(column, found) {
  const row = ([group, { word, neighbor, inside, outside, factor, q_value }]) => ({
    ...{ word: nameOf(word), neighbor: nameOf(neighbor), group: group.name },
    ...{ in_group: inside, in_rest: outside, factor, q_value },
  });
  return {
    title: ["Edges that differ by ", isolated(column)],
    rows: found.map(row),
    open: (place) => openDifference(...found[place]),
  };
}

function differingWordTable(column, found, go) {
  const row = ([group, { word, factor }]) => ({ word: nameOf(word), group: group.name, factor });
  return {
    title: ["Words that a group uses more, by ", isolated(column)],
    rows: found.map(row),
    open: (place) => go({ topic: topics[found[place][1].topic], word: found[place][1].word }),
  };
}

function contrastCard(column, group, place, topic, go) {
  const withGroup = (items) => items.map((item) => [group, item]);
  const chip = (edge) => {
    const drawn = pair(
      ...endsOf(edge).map(nameOf),
      edge.attracts,
      false,
      figure(`×${edge.factor}`),
    );
    return button(
      `difference-${edge.number}`,
      "chip",
      () => openDifference(group, edge),
      null,
      drawn,
    );
  };
  const links = (way) => {
    const edges = group.edges.filter((edge) => edge.is_more === (way === "more"));
    const open = () =>
      openTable(`edges by ${column}`, differingEdgeTable(column, withGroup(edges)));
    const more = andMore(`${way}-${place}`, edges.length - LISTED, open);
    return (
      edges.length > 0 && [quiet(`Links ${way}`), chips([edges.slice(0, LISTED).map(chip), more])]
    );
  };
  const openWords = () =>
    openTable(`words by ${column}`, differingWordTable(column, withGroup(group.words), go));
  const lack = group.n_differing_edges
    ? `It links no pair ${topic ? "of this topic " : ""}more than the rest do. `
    : "No edge was found to differ. ";
  return element("div", { className: "contrast" }, [
    element("h4", {}, isolated(group.name)),
    quiet(groupSize(group.n_documents, group.n_clusters)),
    ["more", "less"].map(links),
    (!group.edges.length || group.note) && quiet(!group.edges.length && lack, group.note),
    group.words.length > 0 &&
      element("p", { className: "plain" }, [
        element("span", { className: "quiet" }, "Uses more: "),
        series(group.words.slice(0, LISTED).map(({ word }) => nameOf(word))),
        andMore(`words-${place}`, group.words.length - LISTED, openWords),
      ]),
  ]);
}

// In a topic's view, only the words that it uses most, and the edges of those or of its graph.
function contrastPanel({ column, contrast }, topic, go) {
  const heading = element("h3", {}, "Edges that differ between groups");
  if (!contrast) {
    return [titled(heading), quiet("To see them, make the report with its corpus option.")];
  }
  const keyOfEdge = (edge) => pairKey(...endsOf(edge));
  const graph = new Set(topic?.edges.filter((edge) => !edge.isFaint).map(keyOfEdge));
  const concerns = (item) => !topic || item.topic === topic.number || graph.has(keyOfEdge(item));
  const groups = contrast.groups.map((group) => ({
    ...group,
    edges: rowsOf(group.edges).filter(concerns),
    words: rowsOf(group.words).filter(concerns),
  }));
  const hasCard = (group) => !topic || group.edges.length + group.words.length > 0;
  const others = groups.filter((group) => !hasCard(group)).map((group) => group.name);
  const [edges, words] = ["edges", "words"].map((kind) =>
    groups.flatMap((group) => group[kind].map((item) => [group, item])),
  );
  const nBlind = groups.filter((group) => group.note).length;
  return [
    titled(heading, [
      edges.length > 0 &&
        tableTool(`edges by ${column}`, () => differingEdgeTable(column, edges), "Table of edges"),
      words.length > 0 &&
        tableTool(
          `words by ${column}`,
          () => differingWordTable(column, words, go),
          "Table of words",
        ),
    ]),
    quiet(
      topic && "These concern this topic. ",
      "Each group is set against the rest, and up to 5% of the differences are expected to be false. ",
      edges.length > 0 && [
        workedSentence(...edges[0]),
        " A dashed line joins words that meet less often than predicted in that group.",
        onScreen(` Select an edge to read ${UNIT}s of each side.`),
      ],
    ),
    contrast.notes.map(warning),
    nBlind > 0 &&
      warning(
        `the test could see little in ${nBlind} of the ${groups.length} groups, so finding ` +
          "nothing there is no sign that they are like the rest",
      ),
    element(
      "div",
      { className: "cards" },
      groups.map((group, place) => hasCard(group) && contrastCard(column, group, place, topic, go)),
    ),
    others.length > 0 &&
      quiet("Nothing of this topic was found to stand out in ", series(others), "."),
  ];
}
