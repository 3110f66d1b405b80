// From what is typed to the model's words and edges.

// Letters that Unicode does not take apart, as they are typed on a keyboard that lacks them.
const SPELT_OUT = { œ: "oe", æ: "ae", ø: "o", ł: "l", đ: "d", ð: "d", þ: "th", ħ: "h", ς: "σ" };
const OFFERED_WORDS = 8;

// At least as coarse as the corpus's own folding: the way through capitals makes ss of ß.
const folded = (text) =>
  text
    .normalize("NFKD")
    .toLowerCase()
    .toUpperCase()
    .toLowerCase()
    .replace(/[œæøłđðþħς]/g, (letter) => SPELT_OUT[letter])
    .replace(/[\p{Mn}\p{Default_Ignorable_Code_Point}\u0640]/gu, "");
// A phrase is stored as health_care, and a compound as covid-19 or as its parts.
const partsOf = (text) => folded(text).match(/(?:(?!ʼ)[\p{L}\p{M}\p{N}])+/gu) ?? [];
const keyOf = (text) => partsOf(text).join(" ") || folded(text);

// They are made for the first search, so that the page opens without them.
let keys, baseKeys, wordOfForm;

const withBaseForms = (key) =>
  key
    .split(" ")
    .map((part) => keys[wordOfForm.get(part)] ?? part)
    .join(" ");

// The corpus counts "didn't arrive" as not_arrive.
const negations = new Map(content.negations.map(([word, written]) => [keyOf(word), written]));
const baseOf = (typed) =>
  withBaseForms(keyOf(typed.replace(/\S+/g, (word) => negations.get(keyOf(word)) ?? word)));

function makeKeys() {
  const stored = content.forms.flatMap((forms, word) =>
    forms
      .split("\t")
      .filter(Boolean)
      .map((form) => [form, word]),
  );
  keys = content.words.map(keyOf);
  wordOfForm = new Map(
    [...stored, ...Object.entries(passages?.forms ?? {})].map(([form, word]) => [
      keyOf(form),
      word,
    ]),
  );
  baseKeys = keys.map(withBaseForms);
}

const LONGEST_ENDING = 3;

// Whether the word is what was typed, or a form of it.
const isTyped = (word, typed) => keys[word] === keyOf(typed) || baseKeys[word] === baseOf(typed);

// The two words that it consists of, either of which may be a phrase. Undefined if there are none.
function findPair(typed) {
  const parts = partsOf(typed);
  const wordOf = (some) => {
    const key = some.join(" ");
    return keys.includes(key) ? keys.indexOf(key) : baseKeys.indexOf(withBaseForms(key));
  };
  return parts
    .map((_, at) => [wordOf(parts.slice(0, at)), wordOf(parts.slice(at))])
    .find(([one, other], at) => at > 0 && one >= 0 && other >= 0 && one !== other);
}

// The closest first, and of equally close ones the commonest.
function findWords(typed) {
  const wanted = keyOf(typed);
  const base = baseOf(typed);
  const parts = new Set([wanted, base].flatMap((key) => key.split(" ")));
  const isStem = (key) =>
    key.length > 2 &&
    [wanted, ...parts].some(
      (part) => part.startsWith(key) && part.length <= key.length + LONGEST_ENDING,
    );
  const closeness = (key, word) =>
    [
      nameOf(word) === typed,
      key === wanted,
      baseKeys[word] === base,
      parts.has(key),
      key.startsWith(wanted),
      isStem(key),
      key.includes(wanted),
    ].indexOf(true);
  const tokens = (word) =>
    topics.reduce((sum, topic) => sum + topic.prevalence * shareOf(topic, word), 0);
  return keys
    .map((key, word) => ({ word, rank: wanted ? closeness(key, word) : -1 }))
    .filter(({ rank }) => rank >= 0)
    .map(({ word, rank }) => ({ word, rank: rank - tokens(word) }))
    .sort((one, other) => one.rank - other.rank)
    .map(({ word }) => word);
}

function pairPanel([one, other], state, go) {
  const found = topics
    .map((topic) => ({ topic, edge: edgeBetween(topic, one, other) }))
    .filter(({ edge }) => edge)
    .sort((a, b) => Math.abs(b.edge.strength) - Math.abs(a.edge.strength));
  const both = [quoted(nameOf(one)), " and ", quoted(nameOf(other))];
  const entry = ({ topic, edge }) =>
    button(`pair-${topic.number}`, "topic", () => go({ topic, edge }), edge === state.edge, [
      element(
        "strong",
        {},
        pair(nameOf(edge.word), nameOf(edge.neighbor), edge.strength > 0, edge.isFaint),
      ),
      element("span", {}, titleOf(topic)),
    ]);
  if (!found.length) return element("p", {}, "This page has no edge between ", both, ".");
  return [element("p", {}, "The edge between ", both), roving("", found.map(entry))];
}

function searchPanel(state, go) {
  if (!keys) makeKeys();
  const typed = state.typed.trim();
  const [found, two] = [findWords(typed), findPair(typed)];
  if (!found.length) {
    return quiet(
      `None of the model's ${whole(content.words.length)} words matches. A fit leaves out stop words and rare words.`,
    );
  }
  const sought = found.includes(state.sought) ? state.sought : found[0];
  const offer = (word) =>
    button(
      `found-${word}`,
      "chip",
      () => go({ sought: word }),
      word === sought,
      isolated(nameOf(word)),
    );
  const holders = topicsWith(sought);
  const entry = (topic) => {
    const near = attractedWords(topic, sought).map(nameOf);
    const rank = `rank ${whole(topic.words.get(sought).rank)}`;
    const note = [rank, near.length > 0 && ["; attracts ", series(near)]];
    const size = measure(topic, shareOf(topic, sought), shareOf(holders[0], sought), percent);
    return topicButton(topic, state, () => go({ topic, word: sought }), size, note);
  };
  const row = (word, topic) => ({
    ...{ word: nameOf(word), topic: topic.number, name: topic.name },
    ...{ share: shareOf(topic, word), rank: topic.words.get(word).rank },
  });
  const table = () => {
    const uses = found.flatMap((word) => topicsWith(word).map((topic) => ({ word, topic })));
    const rows = uses.map(({ word, topic }) => row(word, topic));
    return {
      title: ["Words that match ", quoted(typed)],
      rows,
      open: (place) => go({ ...uses[place], sought: uses[place].word }),
    };
  };
  const other = isTyped(sought, typed)
    ? " is counted as "
    : found.some((word) => isTyped(word, typed))
      ? " is not shown, but "
      : " is not in the model. Shown is ";
  const both = two && pairPanel(two, state, go);
  const isPhrase = isTyped(found[0], typed);
  return [
    !isPhrase && both,
    nameOf(sought).toLowerCase() !== typed.toLowerCase() &&
      (isPhrase || !two) &&
      element("p", { id: "instead" }, quoted(typed), other, quoted(nameOf(sought)), "."),
    found.length > 1 &&
      chips([
        found.slice(0, OFFERED_WORDS).map(offer),
        andMore("more-found", found.length - OFFERED_WORDS, () => openTable("search", table())),
      ]),
    quiet("The share of ", quoted(nameOf(sought)), " in the topics that use it most"),
    roving("", holders.map(entry)),
    roving("tools", tableTool("search", table)),
    isPhrase && two && topics.some((topic) => edgeBetween(topic, ...two)) && both,
  ];
}
