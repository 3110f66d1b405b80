// Taking things away: files, the clipboard, and pictures that stand on their own.

const INK = "#1c2127";
const GREY = "#5a636d";
const PNG_SCALE = 3;
const MOST_PIXELS = 16e6; // of a canvas on a phone
const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, font, weight = "normal") {
  ruler.font = `${weight} ${font}px sans-serif`;
  return ruler.measureText(text).width;
}

// `y` is its middle. Word processors ignore a baseline that is given by name.
const label = (text, x, y, font, more = {}) =>
  shape("text", { x, y: y + 0.35 * font, "font-size": font, fill: INK, ...more }, text);

// Its attributes hold all its looks, so it is the same in a file.
const picture = ([x, y, width, height], ...children) =>
  shape("svg", { viewBox: `${x} ${y} ${width} ${height}`, "font-family": "sans-serif" }, children);

function save(blob, name) {
  const href = URL.createObjectURL(blob);
  const download = name.replace(/[^\p{L}\p{N}.]+/gu, "-").slice(-100);
  element("a", { href, download }).click();
  setTimeout(URL.revokeObjectURL, 60_000, href);
}

function say(text) {
  const said = byId("said");
  ([...document.querySelectorAll("dialog")].at(-1) ?? document.body).append(said);
  fill("said", text);
  setTimeout(() => document.body.append(said) || said.replaceChildren(), 2000);
}

// The newer way to the clipboard is closed to a page that a plain HTTP server sends.
function copy(text) {
  const put = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  addEventListener("copy", put);
  say(document.execCommand("copy") ? "Copied" : "This browser does not allow copying");
  removeEventListener("copy", put);
}

function wrapped(text, font, width, weight) {
  const lines = [];
  for (const word of text.split(" ")) {
    const fits = lines.length && textWidth(`${lines.at(-1)} ${word}`, font, weight) <= width;
    lines.push(fits ? `${lines.pop()} ${word}` : word);
  }
  return lines;
}

// With a title and a caption above it, and below it the `keys`, each a color and its meaning.
function framed({ title, caption, body, keys = [] }) {
  const [margin, { width: across, height: down }] = [16, body.viewBox.baseVal];
  const width = Math.max(across, 480);
  let [x, y] = [0, 0];
  const lines = (text, font, more) =>
    wrapped(text, font, width, more["font-weight"]).map((line) =>
      label(line, 0, (y += 1.4 * font) - font, font, more),
    );
  const parts = [lines(title, 17, { "font-weight": "bold" }), lines(caption, 12, { fill: GREY })];
  for (const [name, value] of Object.entries({ y: y + 8, width: across, height: down })) {
    body.setAttribute(name, value);
  }
  y += down + 26;
  for (const [color, meaning] of keys) {
    const size = textWidth(meaning, 12) + 34;
    if (x && x + size > width) [x, y] = [0, y + 19];
    parts.push(shape("rect", { x, y: y - 6, width: 14, height: 12, fill: color }));
    parts.push(label(meaning, x + 19, y, 12));
    x += size;
  }
  const box = [-margin, -margin, Math.ceil(width) + 2 * margin, Math.ceil(y) + 2 * margin];
  const paper = shape("rect", {
    x: box[0],
    y: box[1],
    width: box[2],
    height: box[3],
    fill: "white",
  });
  const made = picture(box, paper, parts, body);
  made.querySelectorAll(".reach, title").forEach((part) => part.remove());
  made.setAttribute("width", box[2]);
  made.setAttribute("height", box[3]);
  return made;
}

async function asPng(markup) {
  const image = element("img", { src: `data:image/svg+xml,${encodeURIComponent(markup)}` });
  await image.decode();
  const scale = Math.min(PNG_SCALE, Math.sqrt(MOST_PIXELS / (image.width * image.height)));
  const canvas = element("canvas", { width: image.width * scale, height: image.height * scale });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

// `make` gives what `framed` takes.
function pictureTools(name, make) {
  const markup = () =>
    new XMLSerializer()
      .serializeToString(framed(make()))
      .replace(/[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff\u2068\u2069]/g, "");
  const saveSvg = () => save(new Blob([markup()], { type: "image/svg+xml" }), `${name}.svg`);
  const savePng = async () => save(await asPng(markup()), `${name}.png`);
  return [tool(`svg-${name}`, "SVG", saveSvg), tool(`png-${name}`, "PNG", savePng)];
}

// Panels of bars on one scale. A row has a name, a share, and perhaps an interval and its text.
function barsPicture(panels) {
  const rows = panels.flatMap((panel) => panel.rows);
  const largest = Math.max(...rows.map((row) => row.high ?? row.share)) || 1;
  const [left, length] = [Math.max(...rows.map((row) => textWidth(row.name, 13))) + 10, 260];
  const at = (share) => left + (length * share) / largest;
  let y = -10;
  const drawn = ({ name, share, low, high, text = percent(share) }) => [
    label(name, left - 8, (y += 20), 13, { "text-anchor": "end" }),
    shape("rect", { x: left, y: y - 6, width: at(share) - left, height: 12, fill: "#a9cfe8" }),
    high &&
      shape("line", { x1: at(low), x2: at(high), y1: y, y2: y, stroke: INK, "stroke-width": 2 }),
    label(text, left + length + 10, y, 13),
  ];
  const parts = panels.map(({ title, rows: some }) => [
    title && label(title, 0, (y += 30) - 4, 13, { "font-weight": "bold" }),
    some.map(drawn),
  ]);
  return picture([0, 0, left + length + 220, y + 12], parts);
}
