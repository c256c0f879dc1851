const { times, values, since, low, high, truth, threshold, eventHour = null } = data.course;
// An event long after the last prediction would squeeze the rest.
const showsEvent = eventHour !== null && eventHour <= times.at(-1) + 48;
const span = [0, Math.ceil(Math.max(times.at(-1), showsEvent ? eventHour : 0))], size = [1000, 220];
const dashed = (d, stroke) => svg("path", { d, stroke, fill: "none", "stroke-dasharray": "4 3" });
const eventLine = (x, height) => (showsEvent ? dashed(`M${x(eventHour)} 18V${height - 14}`, RED) : []);

function showRisk() {
  const above = times.filter((_, n) => values[n] >= threshold);
  cards(
    ["Highest risk", `${short(most(values))}%`, `at hour ${times[values.indexOf(most(values))]}`],
    ["First over the threshold", above.length ? `Hour ${above[0]}` : "Never", `The threshold is ${short(threshold)}%`],
    ["The event", eventHour === null ? "None" : `Hour ${short(eventHour)}`, "which is never an input"]);
  section("The risk over time",
    `By hour since ${since}, from what was known by each hour. Orange is the threshold, and a red line the event.`,
    plot({ name: "Risk", unit: "%", times, values }, span, "hour", {
      size,
      alsoShow: [0, threshold],
      dot: (n) => ({ r: 3, fill: values[n] >= threshold ? RED : BLUE }),
      extra: (x, y) => [dashed(`M${x(0)} ${y(threshold)}H${x(span[1])}`, ORANGE), eventLine(x, size[1])],
    }));
}

function showNumber() {
  const hasInterval = low[0] !== null;
  cards(
    ["The last prediction", short(values.at(-1)), hasInterval ? `${short(low.at(-1))} to ${short(high.at(-1))}` : "No interval"],
    ["The true number", short(truth.at(-1)), "which is never an input"]);
  if (times.length === 1) return;
  section("The prediction over time",
    `By hour since ${since}, from what was known by each hour. Bars are the intervals, and orange is the true number.`,
    plot({ name: "Prediction", unit: "", times, values }, span, "hour", {
      size,
      alsoShow: hasInterval ? [...truth, ...low, ...high] : truth,
      dot: () => ({ r: 3, fill: BLUE }),
      extra: (x, y) => [
        hasInterval ? svg("path", { d: times.map((t, n) => `M${x(t)} ${y(low[n])}V${y(high[n])}`).join(""), stroke: "#b9c2cd" }) : [],
        dashed(`M${times.map((t, n) => `${x(t)} ${y(truth[n])}`).join("L")}`, ORANGE),
      ],
    }));
}

(truth ? showNumber : showRisk)();
const given = data.series.filter((series) => series.isTreatment && series.values.some(Boolean));
const withEvent = (size) => (series) =>
  plot(series, span, "hour", { size, alsoShow: series.isTreatment ? [0] : [], extra: (x) => eventLine(x, size[1]) });
section("Treatments", given.length ? "Those that were given by the last prediction." : "None of the model's inputs shows one.",
  given.map(withEvent([1000, 70])));
section("Measurements and scores", `By hour since ${since}, up to the last prediction.`,
  html("div", { class: "multiples" }, data.series.filter((series) => !series.isTreatment).map(withEvent([240, 96]))));
