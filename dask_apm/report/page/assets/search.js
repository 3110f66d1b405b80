// From what is typed to the model's words.

// At least as coarse as the corpus's own folding: the way through capitals makes ss of ß.
const folded = (text) =>
  text
    .normalize("NFKD")
    .toLowerCase()
    .toUpperCase()
    .toLowerCase()
    .replaceAll("ς", "σ")
    .replace(/[\p{Mn}\p{Default_Ignorable_Code_Point}\u0640]/gu, "");
// A phrase is stored as health_care, and a compound as covid-19 or as its parts.
const partsOf = (text) => folded(text).match(/(?:(?!ʼ)[\p{L}\p{M}\p{N}])+/gu) ?? [];
const keyOf = (text) => partsOf(text).join(" ") || folded(text);

const keys = content.words.map(keyOf);
const wordOfForm = new Map(
  Object.entries(content.passages?.forms ?? {}).map(([form, word]) => [keyOf(form), word]),
);
const withBaseForms = (key) =>
  key
    .split(" ")
    .map((part) => keys[wordOfForm.get(part)] ?? part)
    .join(" ");
const baseKeys = keys.map(withBaseForms);
const LONGEST_ENDING = 3;

// Whether the word is what was typed, a form of it, or what it may yet become.
function isTyped(word, typed) {
  const wanted = keyOf(typed);
  return keys[word].startsWith(wanted) || baseKeys[word] === withBaseForms(wanted);
}

// The closest first, and of equally close ones the commonest.
function findWords(typed) {
  const wanted = keyOf(typed);
  const base = withBaseForms(wanted);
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
