const { times, values } = data.course, threshold = 100 * data.threshold;
// An event long after the last prediction would squeeze the rest.
const showsEvent = data.eventHour !== null && data.eventHour <= times.at(-1) + 48;
const span = [0, Math.ceil(Math.max(times.at(-1), showsEvent ? data.eventHour : 0))];
const above = times.filter((_, n) => values[n] >= threshold);
const dashed = (d, stroke) => svg("path", { d, stroke, "stroke-dasharray": "4 3" });
const eventLine = (x, height) => (showsEvent ? dashed(`M${x(data.eventHour)} 18V${height - 14}`, RED) : []);

cards(
  ["Highest risk", `${short(most(values))}%`, `at hour ${times[values.indexOf(most(values))]}`],
  ["First over the threshold", above.length ? `Hour ${above[0]}` : "Never", `The threshold is ${short(threshold)}%`],
  ["The event", data.eventHour === null ? "None" : `Hour ${short(data.eventHour)}`, "which is never an input"]);

section("The risk over time",
  "By hour since admission, from what was known by each hour. Orange is the threshold, and a red line the event.",
  plot({ name: "Risk", unit: "%", times, values }, span, "hour", {
    size: [1000, 220],
    alsoShow: [0, threshold],
    dot: (n) => ({ r: 3, fill: values[n] >= threshold ? RED : BLUE }),
    extra: (x, y) => [dashed(`M${x(0)} ${y(threshold)}H${x(span[1])}`, ORANGE), eventLine(x, 220)],
  }));

const given = data.series.filter((series) => series.isTreatment && series.values.some(Boolean));
const withEvent = (size) => (series) =>
  plot(series, span, "hour", { size, alsoShow: series.isTreatment ? [0] : [], extra: (x) => eventLine(x, size[1]) });
section("Treatments", given.length ? "Those that were given by the last prediction." : "None of the model's inputs shows one.",
  given.map(withEvent([1000, 70])));
section("Measurements and scores", "Each at the hour when it became known, up to the last prediction.",
  html("div", { class: "multiples" }, data.series.filter((series) => !series.isTreatment).map(withEvent([240, 96]))));
