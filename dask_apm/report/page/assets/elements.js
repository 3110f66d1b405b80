// Small pieces of the page. Strings become text nodes, and are never parsed as markup.

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat(Infinity).filter(Boolean));
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) made.setAttribute(name, value);
  }
  made.append(...children.flat(Infinity).filter(Boolean));
  return made;
}

function fill(id, ...children) {
  byId(id).replaceChildren(...children.flat(Infinity).filter(Boolean));
}

const quiet = (...children) => element("p", { className: "quiet" }, children);
const onScreen = (text) => element("span", { className: "on-screen" }, text);
// The buttons in it are one stop for Tab, and the arrow keys move among them.
const roving = (className, ...children) =>
  element("div", { className: `${className} roving`, role: "toolbar" }, children);
const chips = (items) => roving("chips", items);
const button = (id, className, onclick, isCurrent, ...children) =>
  element("button", { id, className, onclick, ariaCurrent: isCurrent }, children);
const swatch = (color) => element("span", { className: "swatch", style: `background: ${color}` });
const figure = (text) => element("span", { className: "figure" }, text);
const bar = (part) => element("span", { className: "bar", style: `width: ${100 * part}%` });

// Right-to-left text would otherwise reorder what stands around it. A phrase that is too long for a
// line breaks after an underscore.
function isolated(text) {
  const parts = String(text).split(/(?<=_)/);
  const pieces = parts.map((part, at) => [at > 0 && element("wbr", {}), part]);
  return element("bdi", parts.length > 1 ? { className: "phrase" } : {}, pieces);
}
const quoted = (text) => ["“", isolated(text), "”"];
const commas = (items) => items.map((item, place) => [place > 0 && ", ", item]);
const series = (texts) => commas(texts.map(isolated));
const andMore = (id, n, open) =>
  n > 0 && [" ", button(id, "link", open, null, `and ${whole(n)} more`)];

// A heading with buttons beside it.
const tool = (id, label, onclick) => button(id, "", onclick, null, label);
const titled = (heading, ...tools) =>
  element("div", { className: "titled" }, heading, roving("tools", tools));

// It lies over the page until Escape, its button or a click beside it closes it.
function openDialog(title, tools, ...children) {
  const close = tool("", "Close", () => dialog.close());
  const heading = titled(element("h3", {}, title), tools, close);
  const dialog = element("dialog", {}, element("div", {}, heading, children));
  dialog.onclose = () => dialog.remove();
  dialog.onclick = ({ target }) => target === dialog && dialog.close();
  document.body.append(dialog);
  makeTabStops();
  dialog.showModal();
}

const closeDialogs = () =>
  [...document.querySelectorAll("dialog")].reverse().forEach((one) => one.close());

const whole = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
// The data are either exact or have just the digits that are shown, so nothing is rounded twice.
const significant = (number) => Number(number.toPrecision(3));
const percentWith = (digits) => new Intl.NumberFormat("en", { style: "percent", ...digits }).format;
const percent = percentWith({ maximumSignificantDigits: 3 });
const evenPercent = percentWith({ minimumFractionDigits: 1 }); // for figures that stand in a column
const interval = (low, high, shown = percent) => `${shown(low)} to ${shown(high)}`;

// What follows the second word stays on its line.
function pair(word, neighbor, attracts, isFaint = false, after = null) {
  const className = isFaint ? "faint" : attracts ? "positive" : "negative";
  const ariaLabel = {
    faint: "may attract",
    positive: "attracts",
    negative: "is less often than predicted with",
  }[className];
  const line = element("i", { className, role: "img", ariaLabel });
  return element("span", { className: "pair" }, isolated(word), line, isolated(neighbor), after);
}
