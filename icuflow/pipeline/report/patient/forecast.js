const targets = [...new Set(data.forecasts.map(({ target }) => target))];
const reach = 1.25 * most(data.forecasts.map((forecast) => forecast.horizon_days));
const start = Math.min(-data.historyDays, ...data.series.map(({ times }) => times[0]));
const seriesOf = (target) => data.series.find(({ name }) => name === target) ?? { name: target, unit: "", times: [], values: [] };
const interval = ({ low, high }) => (low === null ? "no interval" : `${short(low)} to ${short(high)}`);
const shade = (x, height) =>
  svg("rect", { x: x(-data.historyDays), y: 18, width: x(0) - x(-data.historyDays), height: height - 32, fill: "#f3f6f9" });

function forecastPlot(target) {
  const series = seriesOf(target), own = data.forecasts.filter((forecast) => forecast.target === target);
  return plot(series, [start, reach], "day", {
    size: [1000, 280],
    alsoShow: own.flatMap(({ prediction, low, high }) => [prediction, low ?? prediction, high ?? prediction]),
    dot: (n) => (series.times[n] > 0 ? { r: 3, fill: "white", stroke: "#1c2430" } : { r: 3, fill: BLUE }),
    extra: (x, y) => [shade(x, 280), own.flatMap((forecast) => {
      const { horizon_days: day, prediction, low, high } = forecast;
      return [
        svg("path", { d: `M${x(day)} ${y(low ?? prediction)}V${y(high ?? prediction)}`, stroke: ORANGE, "stroke-width": 8, opacity: 0.35 }),
        svg("circle", { cx: x(day), cy: y(prediction), r: 5, fill: ORANGE, class: "forecast" }, tip(`day ${day}: ${short(prediction)}, ${interval(forecast)}`)),
        label(x(day) + 9, y(prediction) + 4, short(prediction), "start", { class: "title" }),
      ];
    })],
  });
}

cards(...data.forecasts.map((forecast) => [
  `${forecast.target} in ${forecast.horizon_days} days`, short(forecast.prediction), `${interval(forecast)}; last value ${short(forecast.last_value)}`,
]));
section(`Forecast from ${data.origin}`,
  `By day. The model's window is shaded. Orange: forecasts with their ${short(100 * data.coverage)}% intervals. Hollow: measured later, and unknown to the model.`,
  ...targets.map(forecastPlot));
for (const { model, heads } of data.attention) {
  const day = (step) => `day ${Math.round(-data.historyDays * (1 - (step + 0.5) / heads[0].length))}`;
  section(`Attention in ${model}`, "Where each head of the last block looks from the origin, averaged over the seeds.",
    heatmap(heads.map((_, n) => `head ${n + 1}`), heads, day));
}
const known = data.series.filter(({ name, times }) => !targets.includes(name) && times[0] <= 0).map((series) => {
  const count = series.times.filter((time) => time <= 0).length;
  return { ...series, times: series.times.slice(0, count), values: series.values.slice(0, count) };
});
if (known.length) {
  section("Other inputs", "By day, up to the origin.",
    html("div", { class: "multiples" }, known.map((series) => plot(series, [start, 0], "day", { extra: (x) => shade(x, 96) }))));
}
