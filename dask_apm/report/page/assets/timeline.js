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
    const line = (own) => ({
      time,
      prevalence: prevalence[own.number],
      color: !topic || own === topic ? own.color : "#d3d7dc",
      width: own === topic ? 3 : topic ? 1 : 2,
    });
    const others = bySize.filter((own) => own !== topic);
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
    const key = (own) =>
      button(`key-${own.number}`, "chip", () => go({ topic: own }), own === topic, [
        swatch(own.color),
        titleOf(own),
      ]);
    fill("legend", chips(bySize.map(key)));
  }

  // The nearest period, of the chosen topic or else of the nearest one.
  read({ x, y }) {
    const { time, period, prevalence, n_documents: sizes } = content.timeline;
    const { x_scale: across, y_scale: down } = this.view.frame;
    const nearest = (gaps) => gaps.indexOf(Math.min(...gaps));
    const at = nearest(time.map((own) => Math.abs(across.compute(own) - x)));
    const gaps = prevalence.map((own) => Math.abs(down.compute(own[at]) - y));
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
