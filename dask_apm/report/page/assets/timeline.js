// All the topics' shares over time, and the value at the point that is touched.

const CHART = { height: 260, left: 46, right: 34, top: 8, bottom: 24 };
const TICK_GAP = 100; // the least, in pixels

// Round numbers from `low` to `high`, about `n` of them at most.
function roundTicks(low, high, n, least = 0) {
  const wanted = Math.max((high - low) / n, least);
  const step = [1, 2, 5, 10]
    .map((one) => one * 10 ** Math.floor(Math.log10(wanted)))
    .find((one) => one >= wanted);
  const first = Math.ceil(low / step);
  return Array.from(
    { length: Math.floor(high / step) - first + 1 },
    (_, at) => (first + at) * step,
  );
}

// A period has the interval of its span, which is itself unless it has too few clusters.
function spanAt(topic, at) {
  const { spans, low, high, period } = content.timeline;
  const span = spans?.findLastIndex((first) => first <= at);
  if (!spans || span < 0 || low[topic.number][span] === null) return undefined;
  const [first, last] = [period[spans[span]], period[(spans[span + 1] ?? period.length) - 1]];
  const name = first === last ? first : `${first} to ${last}`;
  return { low: low[topic.number][span], high: high[topic.number][span], name };
}

function timelineNote() {
  const { unit, column, n_undated: undated, spans, period } = content.timeline;
  return (
    `Each topic's share of each ${unit}'s ${UNIT}s, by the column “\u2068${column}\u2069”. ` +
    (undated ? `Left out: ${counted(undated, UNIT)} without a date. ` : "") +
    (spans
      ? `A topic's band is its 95% interval. ${clustersNote()}`
      : "There are too few for intervals.") +
    (spans?.length < period.length
      ? ` One ${unit} is too little for an interval, so each is that of the mean of several.`
      : "")
  );
}

// With a topic, the others are grey and may leave the chart.
function timelineChart(topic, width) {
  const { time, period, prevalence, unit } = content.timeline;
  const highs = (shown) => time.map((_, at) => spanAt(shown, at)?.high ?? 0);
  const tops = topic
    ? [...prevalence[topic.number], ...highs(topic)]
    : prevalence.map((row) => Math.max(...row));
  const largest = 1.05 * Math.max(...tops) || 1;
  const [right, floor] = [width - CHART.right, CHART.height - CHART.bottom];
  const x = (moment) =>
    CHART.left + ((moment - time[0]) / (time.at(-1) - time[0])) * (right - CHART.left);
  const y = (share) => floor - (share / largest) * (floor - CHART.top);
  const point = (share, at) => `${x(time[at]).toFixed(1)},${y(share).toFixed(1)}`;

  const line = (shown) =>
    shape("polyline", {
      points: prevalence[shown.number].map(point).join(" "),
      fill: "none",
      stroke: !topic || shown === topic ? shown.color : "#d3d7dc",
      "stroke-width": shown === topic ? 3 : topic ? 1 : 2,
    });
  // It narrows to the line where a period has no interval.
  const band = (shown) => {
    const side = (end) =>
      prevalence[shown.number].map((share, at) => point(spanAt(shown, at)?.[end] ?? share, at));
    const points = [...side("low"), ...side("high").reverse()].join(" ");
    return shape("polygon", { class: "band", points, fill: shown.color, "fill-opacity": 0.2 });
  };
  let ticks = [];
  if (unit === "year") {
    const years = roundTicks(Number(period[0]), Number(period.at(-1)), Math.max(width / 70, 4), 1);
    ticks = years.map((year) => [x(new Date(0).setUTCFullYear(year)), String(year)]);
  } else {
    time.forEach(
      (moment, at) =>
        x(moment) - (ticks.at(-1)?.[0] ?? -Infinity) >= TICK_GAP + 15 * (unit === "hour") &&
        ticks.push([x(moment), period[at]]),
    );
  }
  const rule = (x1, y1, x2, y2, stroke) => shape("line", { x1, y1, x2, y2, stroke });
  const marks = shape("g", {});
  const svg = picture(
    [0, 0, width, CHART.height],
    roundTicks(0, largest, 5).map((share) => [
      rule(CHART.left, y(share), right, y(share), share ? "#e5e8eb" : GREY),
      label(percent(share), CHART.left - 6, y(share), 12, { "text-anchor": "end" }),
    ]),
    ticks.map(([at, name]) => [
      rule(at, floor, at, floor + 4, GREY),
      label(name, at, floor + 14, 12, { "text-anchor": "middle" }),
    ]),
    bySize.filter((other) => other !== topic).map(line),
    topic && [band(topic), line(topic)],
    marks,
  );
  const mark = (shown, at) => {
    const ring = {
      cx: x(time[at]),
      cy: y(prevalence[shown.number][at]),
      r: 5,
      fill: "none",
      stroke: INK,
    };
    marks.replaceChildren(
      ...(topic ? [] : [band(shown)]),
      shape("circle", { ...ring, "stroke-width": 2 }),
    );
  };
  return { svg, x, y, mark };
}

function timelineTable(topic) {
  const { period, prevalence, n_documents: sizes, spans } = content.timeline;
  const rows = (topic ? [topic] : topics).flatMap((shown) =>
    period.map((name, at) => ({
      ...{ topic: shown.number, name: shown.name, period: name, [`${UNIT}s`]: sizes[at] },
      prevalence: prevalence[shown.number][at],
      low: spanAt(shown, at)?.low,
      high: spanAt(shown, at)?.high,
      interval_of: spans?.length < period.length ? spanAt(shown, at)?.name : undefined,
    })),
  );
  return { title: "Over time", rows };
}

function showTimeline(topic, go) {
  const { time, period, prevalence, n_documents: sizes } = content.timeline;
  const chart = timelineChart(topic, byId("timeline").clientWidth);
  const figureOf = () => ({
    title: topic ? `${plainTitleOf(topic)}, over time` : "The topics over time",
    caption: timelineNote(),
    body: timelineChart(topic, 760).svg,
    keys: topic ? [] : listedTopics.map((shown) => [shown.color, `${shown.number}: ${shown.name}`]),
  });
  const name = topic ? `topic-${topic.number}-over-time` : "over-time";
  const tools = [pictureTools(name, figureOf), tableTool(name, () => timelineTable(topic))];
  fill("time-heading", titled(element("h3", {}, "Over time"), tools), quiet(timelineNote()));
  fill("timeline", chart.svg);
  fill("reading", "Point at the chart, or tap it, to read a value and its interval.");
  fill("legend", topicKeys("key", topic, go));

  // The nearest period, of the chosen topic or else of the nearest one. A finger makes no hover.
  byId("timeline").onclick = byId("timeline").onpointermove = (event) => {
    const { x, y } = pointIn(byId("timeline"), event);
    const nearest = (gaps) => gaps.indexOf(Math.min(...gaps));
    const at = nearest(time.map((moment) => Math.abs(chart.x(moment) - x)));
    const read =
      topic ?? topics[nearest(prevalence.map((shares) => Math.abs(chart.y(shares[at]) - y)))];
    const span = spanAt(read, at);
    chart.mark(read, at);
    fill(
      "reading",
      element("strong", {}, `${period[at]}: ${percent(prevalence[read.number][at])}`),
      [
        ` of ${counted(sizes[at], UNIT)} · `,
        span &&
          `${span.name === period[at] ? "" : `${span.name}: `}${interval(span.low, span.high)} · `,
        swatch(read.color),
        titleOf(read),
      ],
    );
  };
}
