// What is shown of the selected word or edge.

// `place` keeps the ids of two lists apart.
function edgeChips(place, edges, { topic, edge: chosen }, choose) {
  const chip = (edge) =>
    button(
      `${place}-${edge.number}`,
      isBare(topic, edge) ? "chip bare" : "chip",
      () => choose(edge),
      edge === chosen,
      pair(nameOf(edge.word), nameOf(edge.neighbor), edge.strength > 0, edge.isFaint, [
        edge.change &&
          element("b", { className: "new" }, edge.change === "appeared" ? "new" : "new sign"),
      ]),
    );
  return [
    chips(edges.map(chip)),
    edges.some((edge) => isBare(topic, edge)) &&
      quiet("This page holds no documents for the edges in grey."),
  ];
}

function selectionPanel(state, go) {
  const { topic, word, edge } = state;
  if (word === undefined && !edge) return topicDocumentsPanel(topic, "beside");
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
      titled(
        element("h4", {}, "Strong edges"),
        tableTool(`edges of ${nameOf(word)}`, () => edgeTable(topic, go, word)),
      ),
      edgeChips("strong", edges, state, (edge) => go({ word, edge })),
    ],
    use.is_listed
      ? !edges.length && quiet("The topic's graph has no edge of this word.")
      : noRoom("its edges", call),
    wordDocumentsPanel(topic, word),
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
    edge.z_score !== undefined &&
      quiet(
        `Support ${whole(edge.support)}: the ${UNIT}s with both words, each counted by its `,
        `weight on the topic. z-score ${edge.z_score}.`,
      ),
    edge.change && quiet(`It has ${edge.change} since version ${content.changes.old_version}.`),
    edgeDocumentsPanel(topic, edge),
  ];
}
