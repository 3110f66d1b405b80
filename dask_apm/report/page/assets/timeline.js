// All the topics' shares over time, and the value at the point that is touched.

class Timeline {
  constructor({ named, view }) {
    Object.assign(this, { named, view });
    // A finger makes no hover, so a click reads a value too.
    byId("timeline").onclick = byId("timeline").onpointermove = (event) =>
      this.read(pointIn(byId("timeline"), event));
  }

  // With a topic, the others are grey.
  show(topic, go) {
    const { time, prevalence, unit, column, n_undated: undated } = content.timeline;
    this.topic = topic;
    const line = (shown) => ({
      time,
      prevalence: prevalence[shown.number],
      color: !topic || shown === topic ? shown.color : "#d3d7dc",
      width: shown === topic ? 3 : topic ? 1 : 2,
    });
    const others = bySize.filter((other) => other !== topic);
    setRows(this.named("lines"), [...others, ...(topic ? [topic] : [])].map(line));
    setRows(this.named("pointed"), []);
    fill(
      "time-heading",
      element("h3", {}, "Over time"),
      quiet(
        [`Each topic's share of each ${unit}'s ${UNIT}s, by the column `, quoted(column), "."],
        undated > 0 && ` Left out: ${counted(undated, UNIT)} without a date.`,
      ),
    );
    fill("reading", "Point at the chart, or tap it, to read a value.");
    const key = (shown) =>
      button(`key-${shown.number}`, "chip", () => go({ topic: shown }), shown === topic, [
        swatch(shown.color),
        titleOf(shown),
      ]);
    fill("legend", chips(listedTopics.map(key)));
  }

  // The nearest period, of the chosen topic or else of the nearest one.
  read({ x, y }) {
    const { time, period, prevalence, n_documents: sizes } = content.timeline;
    const { x_scale: across, y_scale: down } = this.view.frame;
    const nearest = (gaps) => gaps.indexOf(Math.min(...gaps));
    const at = nearest(time.map((moment) => Math.abs(across.compute(moment) - x)));
    const gaps = prevalence.map((shares) => Math.abs(down.compute(shares[at]) - y));
    const topic = this.topic ?? topics[nearest(gaps)];
    const share = prevalence[topic.number][at];
    setRows(this.named("pointed"), [{ time: time[at], prevalence: share }]);
    fill("reading", element("strong", {}, `${period[at]}: ${percent(share)}`), [
      ` of ${counted(sizes[at], UNIT)} · `,
      swatch(topic.color),
      titleOf(topic),
    ]);
  }
}
