// Small pieces of the page. Strings become text nodes, and are never parsed as markup.

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat(Infinity).filter(Boolean));
  return made;
}

function fill(id, ...children) {
  byId(id).replaceChildren(...children.flat(Infinity).filter(Boolean));
}

const quiet = (...children) => element("p", { className: "quiet" }, children);
const chips = (items) => element("div", { className: "chips" }, items);
const figure = (text) => element("span", { className: "figure" }, text);
const bar = (part) => element("span", { className: "bar", style: `width: ${100 * part}%` });

// Right-to-left text would otherwise reorder what stands around it.
const isolated = (text) => element("bdi", {}, text);
const series = (texts) => texts.map((text, place) => [place > 0 && ", ", isolated(text)]);

const whole = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
function percent(part) {
  const digits = { minimumSignificantDigits: part ? 2 : 1, maximumSignificantDigits: 2 };
  return part.toLocaleString("en", { style: "percent", ...digits });
}

function pair(word, neighbor, attracts) {
  const className = attracts ? "positive" : "negative";
  const ariaLabel = attracts ? "attracts" : "is less often than predicted with";
  const line = element("i", { className, role: "img", ariaLabel });
  return [isolated(word), line, isolated(neighbor)];
}
