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
// The buttons in it are one stop for Tab, and the arrow keys move among them.
const roving = (className, ...children) =>
  element("div", { className: `${className} roving`, role: "toolbar" }, children);
const chips = (items) => roving("chips", items);
const button = (id, className, onclick, isCurrent, ...children) =>
  element("button", { id, className, onclick, ariaCurrent: isCurrent }, children);
const swatch = (color) => element("span", { className: "swatch", style: `background: ${color}` });
const figure = (text) => element("span", { className: "figure" }, text);
const bar = (part) => element("span", { className: "bar", style: `width: ${100 * part}%` });

// Right-to-left text would otherwise reorder what stands around it.
const isolated = (text) => element("bdi", {}, text);
const quoted = (text) => ["“", isolated(text), "”"];
const commas = (items) => items.map((item, place) => [place > 0 && ", ", item]);
const series = (texts) => commas(texts.map(isolated));
const andMore = (n) => n > 0 && ` and ${whole(n)} more`;

const whole = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
function percent(part) {
  const digits = { minimumSignificantDigits: part ? 2 : 1, maximumSignificantDigits: 2 };
  return part.toLocaleString("en", { style: "percent", ...digits });
}

function pair(word, neighbor, attracts, isFaint = false) {
  const className = isFaint ? "faint" : attracts ? "positive" : "negative";
  const ariaLabel = {
    faint: "may attract",
    positive: "attracts",
    negative: "is less often than predicted with",
  }[className];
  const line = element("i", { className, role: "img", ariaLabel });
  return element("span", { className: "pair" }, isolated(word), line, isolated(neighbor));
}
