// The documents behind a topic or an edge, and what the page says of the text that it holds.

const NO_CORPUS = "To see documents here, make the report with its corpus option.";
const PREVIEW = "the first 200 characters";

function topicDocumentsPanel(topic) {
  const documents = documentsFor(topic, "topic");
  return [
    element("h3", {}, `Typical ${UNIT}s`),
    documents
      ? [quiet("They hold many of the picture's words and edges."), documentList(documents, true)]
      : quiet(NO_CORPUS),
  ];
}

function edgeDocumentsPanel(topic, edge) {
  const [word, neighbor] = endsOf(edge).map(nameOf);
  const lists = listsOf(edge).map((list) => documentsFor(topic, list));
  if (!content.passages) return quiet(NO_CORPUS);
  if (!lists.every(Boolean)) {
    const held = JSON.stringify(edge.strength > 0 ? [word, neighbor] : [word]);
    const call = `model.top_documents(topic=${topic.number}, corpus=corpus, containing=${held})`;
    const what = edge.strength > 0 ? "them" : "those with its first word";
    return [
      quiet(`This page had no room for the documents of this edge. In Python, this finds ${what}:`),
      element("code", {}, call),
    ];
  }
  const side = (held, absent) => ["With ", quoted(held), " and without ", quoted(absent)];
  const headings =
    edge.strength > 0 ? ["With both words"] : [side(word, neighbor), side(neighbor, word)];
  return lists.map((list, at) => [element("h4", {}, headings[at]), documentList(list, false)]);
}

function marked(text, marks) {
  const letters = [...text];
  return [0, ...marks].map((start, at) => {
    const piece = letters.slice(start, marks[at]).join("");
    return at % 2 ? element("mark", {}, piece) : piece;
  });
}

// For a topic, a passage with any of its words needs no other reason.
function documentList(documents, isForTopic) {
  const text = ({ passage, marks, commonest }) =>
    passage
      ? marked(passage, marks)
      : [element("em", {}, "Commonest words: "), series(commonest.map(nameOf))];
  const reason = ({ marks, unseen }) =>
    unseen.length > 0 &&
    !(isForTopic && marks.length) &&
    element(
      "p",
      { className: "quiet reason" },
      "Chosen because it holds ",
      commas(unseen.slice(0, 4).map(([word, n]) => [quoted(nameOf(word)), ` ${times(n)}`])),
      content.passages.kept_text === "start" ? `. The corpus keeps only ${PREVIEW}.` : ".",
    );
  const entry = (shown) =>
    element(
      "div",
      { className: "document" },
      element("p", { dir: "auto" }, text(shown)),
      reason(shown),
      element(
        "p",
        { className: "quiet source" },
        isolated(shown.id),
        ` · ${counted(shown.length, "token")} · ${percent(shown.weight)} this topic`,
      ),
    );
  return documents.length ? documents.map(entry) : quiet("The corpus has none in this topic.");
}

const times = (n) => (n === 1 ? "once" : `${whole(n)} times`);

function holdingsPanel() {
  const n = counted(Object.keys(content.passages?.documents ?? {}).length, UNIT);
  const held = {
    all: `the ids of ${n} and excerpts of their text, of about 220 characters each`,
    start: `the ids of ${n} and ${PREVIEW} of their text`,
    none: `the ids and the commonest words of ${n}, but none of their text`,
  }[content.passages?.kept_text];
  return [
    `This file holds the model's words${held ? `, ${held}` : ", and no document or id"}. `,
    content.groups.length > 0 && "It also names the groups of kept columns. ",
    "It works offline, and sends nothing anywhere.",
  ];
}
