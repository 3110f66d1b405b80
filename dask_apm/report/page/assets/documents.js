// Quotations and whole documents, and what the page says of the text that it holds.

const NO_CORPUS = "To see documents here, make the report with its corpus option.";
const PREVIEW = "the first 200 characters";
const times = (n) => (n === 1 ? "once" : `${whole(n)} times`);
const noRoom = (what, call) => [
  quiet(`This page had no room for ${what}. In Python:`),
  element("code", {}, call),
];

function marked(text, marks) {
  const letters = [...text];
  return [0, ...marks].map((start, at) => {
    const piece = letters.slice(start, marks[at]).join("");
    return at % 2 ? element("mark", {}, piece) : piece;
  });
}

// The words that its excerpt marks are marked wherever they are written alike.
async function openDocument({ number, id, passage, marks }) {
  const found = await wholeDocument(number);
  if (!found) {
    return openDialog(
      isolated(id),
      [],
      noRoom("the whole text", `corpus.documents([${JSON.stringify(id)}])`),
    );
  }
  const [text, ...values] = found;
  const written = marked(passage, marks).flatMap((piece) => piece.textContent ?? []);
  const spelt = written.map((word) =>
    word.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&").replaceAll(" ", "\\s+"),
  );
  const pattern = new RegExp(`(?<!\\p{Cased})(${spelt.join("|") || "(?!)"})(?!\\p{Cased})`, "iu");
  const pieces = text
    .trim()
    .split(pattern)
    .map((piece, at) => (at % 2 ? element("mark", {}, piece) : piece));
  const column = (value, at) =>
    value && [
      element("dt", {}, isolated(passages.columns[at])),
      element("dd", {}, isolated(value)),
    ];
  openDialog(
    isolated(id),
    tool("", "Copy", () => copy(text)),
    element("div", { className: "scrolling", tabIndex: 0 }, [
      element("dl", {}, values.map(column)),
      element("p", { className: "whole", dir: "auto" }, pieces),
    ]),
  );
}

// `list` names it in the data. For a topic, a passage with any of its words needs no other reason.
// `place` keeps the ids of two copies apart.
function documentList(list, heading, { isForTopic = false, hasWeights = true, place = "" } = {}) {
  const documents = documentsFor(list);
  const reason = ({ marks, unseen }) =>
    unseen.length > 0 &&
    !(isForTopic && marks.length) &&
    element(
      "p",
      { className: "quiet reason" },
      "Chosen because it holds ",
      commas(unseen.slice(0, 4).map(([word, n]) => [quoted(nameOf(word)), ` ${times(n)}`])),
      passages.kept_text === "start" ? `. The corpus keeps only ${PREVIEW}.` : ".",
    );
  // A signature or a stock sentence may stand in documents that are otherwise unlike.
  const sharing = (shown) =>
    documents.filter((one) => one === shown || (one.passage && one.passage === shown.passage));
  const entry = (shown) => {
    const [first, ...echoes] = sharing(shown);
    if (first !== shown) return undefined;
    const { number, id, length, weight, passage, marks, commonest } = shown;
    const open = passages.has_whole_texts && (() => openDocument(shown));
    const text = passage
      ? marked(passage, marks)
      : [element("em", {}, "Commonest words: "), series(commonest.map(nameOf))];
    // To select some of the words is no wish to open them.
    const onclick = open && (() => getSelection().isCollapsed && open());
    return element("div", { className: "document" }, [
      element("p", { className: open ? "excerpt opens" : "excerpt", dir: "auto", onclick }, text),
      reason(shown),
      echoes.length > 0 &&
        quiet("The same words are also in ", series(echoes.map((echo) => echo.id)), "."),
      element("p", { className: "quiet source" }, [
        element("span", {}, [
          open
            ? button(`open ${place} ${list} ${number}`, "link", open, null, isolated(id))
            : isolated(id),
          ` · ${counted(length, "token")}`,
          hasWeights && ` · ${percent(weight)} this topic`,
        ]),
        passage &&
          button(
            `quote ${place} ${list} ${number}`,
            "link on-screen",
            () => copy(`“${passage}” (${id})`),
            null,
            "Copy",
          ),
      ]),
    ]);
  };
  const row = ({ id, length, weight, passage, commonest }) => ({
    ...{ id, tokens: length, weight: hasWeights ? weight : undefined },
    excerpt: passage || undefined,
    commonest_words: passage ? undefined : commonest.map(nameOf).join(", "),
  });
  const title = heading.textContent;
  if (!documents.length) return [heading, quiet("The corpus has none.")];
  return [
    titled(
      heading,
      tableTool(`${UNIT}s ${list} ${place}`.trim(), () => ({ title, rows: documents.map(row) })),
    ),
    roving("", documents.map(entry)),
  ];
}

function topicDocumentsPanel(topic, place) {
  const heading = element("h3", {}, `Typical ${UNIT}s`);
  if (!lists.has(`${topic.number}`)) return [heading, quiet(NO_CORPUS)];
  const [top, ...rest] = documentList(`${topic.number}`, heading, { isForTopic: true, place });
  return [top, quiet("They hold many of the picture's words and edges."), rest];
}

// Those of this topic if the page has them, and else those of one that uses the word more.
function wordDocumentsPanel(topic, word) {
  if (!passages) return quiet(NO_CORPUS);
  const listIn = (holder) => `${holder.number} word ${word}`;
  const holder = [topic, ...topicsWith(word), ...topics].find(
    (one) => lists.get(listIn(one))?.length,
  );
  if (holder) {
    const heading = ["With this word", holder !== topic && [", in ", titleOf(holder)]];
    return documentList(listIn(holder), element("h4", {}, heading));
  }
  if (topics.some((one) => lists.has(listIn(one))))
    return quiet("The corpus has none with this word.");
  return noRoom("its documents", topDocumentsCall(topic, [word]));
}

const topDocumentsCall = (topic, words) =>
  `model.top_documents(topic=${topic.number}, corpus=corpus, containing=${JSON.stringify(words.map(nameOf))})`;

function edgeDocumentsPanel(topic, edge) {
  const [[word, neighbor], names] = [endsOf(edge).map(nameOf), listsOf(topic, edge)];
  if (!passages) return quiet(NO_CORPUS);
  if (!names.every((list) => lists.has(list))) {
    const held = endsOf(edge).slice(0, edge.strength > 0 ? 2 : 1);
    return noRoom("the documents of this edge", topDocumentsCall(topic, held));
  }
  const side = (held, absent) => ["With ", quoted(held), " and without ", quoted(absent)];
  const headings =
    edge.strength > 0 ? ["With both words"] : [side(word, neighbor), side(neighbor, word)];
  return names.map((list, at) => documentList(list, element("h4", {}, headings[at])));
}

function holdingsPanel() {
  const numbers = [...lists.values()].flatMap((entries) => entries.map(([number]) => number));
  const n = counted(new Set(numbers).size, UNIT);
  const held = {
    all: `the ids of ${n} and excerpts of their text, of about 220 characters each`,
    start: `the ids of ${n} and ${PREVIEW} of their text`,
    none: `the ids and the commonest words of ${n}, but none of their text`,
  }[passages?.kept_text];
  const nWhole = passages?.whole.flat().length;
  return [
    `This file holds the model's words${held ? `, ${held}` : ", and no document or id"}. `,
    nWhole > 0 && `It holds the whole text and the kept columns of ${whole(nWhole)} of them. `,
    content.groups.length > 0 && "It also names the groups of kept columns. ",
    passages?.kept_text === "all" && "In an excerpt, … stands for words that were left out. ",
    "It works offline, and sends nothing anywhere.",
  ];
}
