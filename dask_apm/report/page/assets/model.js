// The page's data, and what is asked of it. A word is its position in `content.words`.

async function unpacked(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

const blocksIn = (id) => byId(id).textContent.split(" ").filter(Boolean);
// From a list for each column to an object for each row.
function rowsOf(table) {
  const names = Object.keys(table);
  return table[names[0]].map((_, at) => {
    const row = {};
    for (const name of names) row[name] = table[name][at];
    return row;
  });
}

const [[content], [passages], listBlocks] = await Promise.all(
  ["content", "passage-facts", "passage-lists"].map((id) =>
    Promise.all(blocksIn(id).map(unpacked)),
  ),
);
const nameOf = (word) => content.words[word];
const wordCalled = new Map(content.words.map((name, word) => [name, word]));
const UNIT = content.is_split ? "passage" : "document";
const pairKey = (one, other) => `${Math.min(one, other)} ${Math.max(one, other)}`;

function topicOf({ words, edges, ...facts }, number) {
  const changes = content.changes?.topics[number];
  const changeOf = new Map(
    changes?.edges.map(([one, other, change]) => [
      pairKey(wordCalled.get(one), wordCalled.get(other)),
      change,
    ]),
  );
  let rank = 0;
  return {
    ...facts,
    number,
    changes,
    words: new Map(
      rowsOf(words).map((use) => [use.word, { ...use, rank: (rank += use.rank_step) }]),
    ),
    // The strongest first, and then the faint ones, which are not established.
    edges: rowsOf(edges).map((edge, at) =>
      Object.assign(edge, {
        number: at,
        isFaint: Boolean(edge.is_faint),
        change: edge.is_faint ? undefined : changeOf.get(pairKey(edge.word, edge.neighbor)),
      }),
    ),
  };
}

const topics = content.topics.map(topicOf);
const bySize = [...topics].sort((one, other) => other.prevalence - one.prevalence);
// Many topics are listed by family. A few are one list without a name, from the largest down.
const families = content.families.length
  ? content.families.map(({ name, topics: kin }) => ({ name, topics: kin.map((j) => topics[j]) }))
  : [{ topics: bySize }];
const listedTopics = families.flatMap((family) => family.topics);
const isUnstable = (topic) => topic.stability !== null && topic.stability < content.least_stability;

const shareOf = (topic, word) => topic.words.get(word)?.share ?? 0;
const titleOf = (topic) => [`Topic ${topic.number}: `, isolated(topic.name)];
const plainTitleOf = (topic) => `Topic ${topic.number}: \u2068${topic.name}\u2069`;

// A topic whose edges all have one sign has only the drawing of both.
const drawingOf = (topic, sign) =>
  topic.drawings[{ attract: "positive", repel: "negative" }[sign]] ?? topic.drawings.both;

const relation = (edge) =>
  edge.strength > 0
    ? `${edge.isFaint ? "may " : ""}attract`
    : "are less often together than predicted";
const apart = (word) => `\u2068${nameOf(word)}\u2069`; // as <bdi> would, in a tooltip
const plainPairOf = (edge) => `${apart(edge.word)} and ${apart(edge.neighbor)} ${relation(edge)}`;
const endsOf = (edge) => [edge.word, edge.neighbor];
const touches = (edge, word) => edge.word === word || edge.neighbor === word;
const otherEnd = (edge, word) => (edge.word === word ? edge.neighbor : edge.word);
const edgeBetween = (topic, one, other) =>
  topic.edges.find((edge) => touches(edge, one) && otherEnd(edge, one) === other);

// These two are the start of the library's `neighbors`. They are empty where the page had no room
// for all of that start, since it may then hold some weaker edges alone.
const listedEdges = (topic, word) =>
  topic.words.get(word)?.is_listed
    ? topic.edges.filter((edge) => touches(edge, word) && !edge.isFaint)
    : [];
const strongEdges = (topic, word) => listedEdges(topic, word).slice(0, content.listed.strong);
const attractedWords = (topic, word) =>
  listedEdges(topic, word)
    .filter((edge) => edge.strength > 0)
    .slice(0, content.listed.attracted)
    .map((edge) => otherEnd(edge, word));

const topicsWith = (word) =>
  topics
    .filter((topic) => shareOf(topic, word))
    .sort((one, other) => shareOf(other, word) - shareOf(one, word))
    .slice(0, content.listed.topics);

const lists = new Map(listBlocks.flat().map(([name, ...entries]) => [name, entries]));

// Undefined where the page does not hold that list.
const documentsFor = (list) =>
  lists.get(list)?.map(([number, id, length, weight, passage, marks, unseen, commonest]) => ({
    ...{ number, id, length, weight },
    ...{ passage, marks, unseen, commonest },
  }));

// A positive edge has one list. A negative one has a list for each word without the other.
function listsOf(topic, edge) {
  const list = `${topic.number} edge ${edge.number}`;
  return edge.strength > 0 ? [list] : endsOf(edge).map((word) => `${list} ${word}`);
}

function isBare(topic, edge) {
  const found = listsOf(topic, edge).map((list) => lists.get(list));
  return Boolean(passages) && !(found.every(Boolean) && found.some((list) => list.length));
}

// The text and then the kept columns of a document, or undefined if the page does not hold them.
async function wholeDocument(number) {
  const block = passages.whole.findIndex((numbers) => numbers.includes(number));
  if (block < 0) return undefined;
  if (document.readyState === "loading") await new Promise((go) => addEventListener("load", go));
  return (await unpacked(blocksIn("whole-texts")[block]))[passages.whole[block].indexOf(number)];
}
