// The page's data, and what is asked of it. A word is its position in `content.words`.

const content = JSON.parse(byId("content").textContent);
const nameOf = (word) => content.words[word];

const topics = content.topics.map(({ words, edges, ...facts }, number) => ({
  ...facts,
  number,
  // The largest share first, and the strongest edge.
  words: new Map(
    words.word.map((word, at) => [word, { rank: words.rank[at], share: words.share[at] }]),
  ),
  edges: edges.word.map((word, at) => ({
    number: at,
    word,
    neighbor: edges.neighbor[at],
    strength: edges.strength[at],
    support: edges.support?.[at],
    zScore: edges.z_score?.[at],
  })),
  changes: content.changes?.topics[number],
}));

function strongestEdges(topic, sign, onlyCommon) {
  const hasSign = (edge) => sign === "both" || edge.strength > 0 === (sign === "attract");
  const isWanted = (word) => !onlyCommon || topic.words.get(word).rank <= content.common_words;
  return topic.edges
    .filter((edge) => hasSign(edge) && isWanted(edge.word) && isWanted(edge.neighbor))
    .slice(0, content.most_edges);
}

const relation = (edge) =>
  edge.strength > 0 ? "attract" : "are less often together than predicted";
const touches = (edge, word) => edge.word === word || edge.neighbor === word;
const edgesOf = (topic, word) => topic.edges.filter((edge) => touches(edge, word)).slice(0, 8);

function topicsWith(word) {
  const shareIn = (topic) => topic.words.get(word)?.share ?? 0;
  return topics
    .filter(shareIn)
    .sort((one, other) => shareIn(other) - shareIn(one))
    .slice(0, 5);
}

const folded = (text) =>
  text
    .normalize("NFKD")
    .replace(/\p{Mn}/gu, "")
    .toLowerCase();
const foldedWords = content.words.map(folded);

// The word itself, then those that begin so, then those that hold it; the commonest first.
function findWords(typed) {
  const wanted = folded(typed);
  const tokens = (word) =>
    topics.reduce((sum, topic) => sum + topic.prevalence * (topic.words.get(word)?.share ?? 0), 0);
  const closeness = (word) =>
    (nameOf(word) === typed) +
    (foldedWords[word] === wanted) +
    foldedWords[word].startsWith(wanted);
  return [...foldedWords.keys()]
    .filter((word) => foldedWords[word].includes(wanted))
    .map((word) => ({ word, score: closeness(word) + tokens(word) }))
    .sort((one, other) => other.score - one.score)
    .map(({ word }) => word);
}

// Undefined where the page was made without looking for them.
function documentsFor(topic, list) {
  return content.evidence?.lists[topic.number][list]?.map(([number, weight]) => {
    const [id, length, preview] = content.evidence.documents[number];
    return { id, length, preview, weight };
  });
}
