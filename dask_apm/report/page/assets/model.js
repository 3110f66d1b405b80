// The page's data, and what is asked of it. A word is its position in `content.words`.

const content = JSON.parse(byId("content").textContent);
const nameOf = (word) => content.words[word];
const UNIT = content.is_split ? "passage" : "document";

const topics = content.topics.map(({ words, edges, ...facts }, number) => ({
  ...facts,
  number,
  words: new Map(
    words.word.map((word, at) => [
      word,
      { rank: words.rank[at], share: words.share[at], isListed: words.is_listed[at] },
    ]),
  ),
  // The strongest first, and then the faint ones, which are not established.
  edges: edges.word.map((word, at) => ({
    number: at,
    word,
    neighbor: edges.neighbor[at],
    strength: edges.strength[at],
    isFaint: Boolean(edges.is_faint[at]),
    support: edges.support?.[at],
    zScore: edges.z_score?.[at],
  })),
  changes: content.changes?.topics[number],
}));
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

// These two are the start of the library's `neighbors`. They are empty where the page had no room
// for all of that start, since it may then hold some weaker edges alone.
const listedEdges = (topic, word) =>
  topic.words.get(word)?.isListed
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

// Undefined where the page does not hold that list.
function documentsFor(topic, list) {
  return content.passages?.lists[topic.number][list]?.map(
    ([number, weight, passage, marks, unseen, commonest]) => {
      const [id, length] = content.passages.documents[number];
      return { id, length, weight, passage, marks, unseen, commonest };
    },
  );
}

// A positive edge has one list. A negative one has a list for each word without the other.
const listsOf = (edge) =>
  edge.strength > 0 ? [edge.number] : endsOf(edge).map((word) => `${edge.number} ${word}`);
const hasDocuments = (topic, edge) =>
  listsOf(edge).every((list) => documentsFor(topic, list)) &&
  listsOf(edge).some((list) => documentsFor(topic, list).length);
