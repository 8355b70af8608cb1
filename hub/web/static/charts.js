// Trend charts in SVG. Where there is no data nothing is drawn: no line crosses a gap.

import { svg } from "./dom.js";
import { capital, secondsOf } from "./words.js";

const MARGIN = { left: 58, right: 6, top: 8, bottom: 22 };
const PLOT_HEIGHT = 104;
const LANE_HEIGHT = 18;
const TICK_STEPS_S = [300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800, 432000, 864000];
const CLOCK = new Intl.DateTimeFormat([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat([], { day: "numeric", month: "short" });

const scale = (from, to, low, high) => (value) =>
  +(low + ((value - from) / (to - from)) * (high - low)).toFixed(1);

function chart(history, width, plotHeight, label, draw) {
  const [startS, endS] = [secondsOf(history.start), secondsOf(history.end)];
  const x = scale(startS, endS, MARGIN.left, width - MARGIN.right);
  const bottom = MARGIN.top + plotHeight;
  const stepS = TICK_STEPS_S.find((each) => x(startS + each) - x(startS) >= 64) ?? TICK_STEPS_S.at(-1);
  const zoneS = new Date(history.end).getTimezoneOffset() * 60;
  const ticks = [];
  for (
    let timeS = Math.ceil((startS - zoneS) / stepS) * stepS + zoneS;
    x(timeS) < width - 22;
    timeS += stepS
  ) {
    const text = (timeS - zoneS) % 86400 ? CLOCK.format(timeS * 1000) : DAY.format((timeS + 7200) * 1000);
    ticks.push(
      svg("path.grid", { d: `M${x(timeS)} ${MARGIN.top}V${bottom}` }),
      svg("text.middle", { x: x(timeS), y: bottom + 16 }, text),
    );
  }
  return svg(
    "svg.chart",
    { viewBox: `0 0 ${width} ${bottom + MARGIN.bottom}`, role: "img", "aria-label": label },
    ticks,
    draw(x),
  );
}

function valueAxis(values, width) {
  const [lowest, highest] = [
    values.reduce((a, b) => Math.min(a, b)),
    values.reduce((a, b) => Math.max(a, b)),
  ];
  const decade = 10 ** Math.floor(Math.log10((highest - lowest) / 4));
  const step = [1, 2, 2.5, 5, 10]
    .map((each) => each * decade)
    .find((each) => (highest - lowest) / each <= 4 && each % 1 === 0);
  const [from, to] = [Math.floor(lowest / step) * step, Math.ceil(highest / step) * step];
  const y = scale(from, to, MARGIN.top + PLOT_HEIGHT, MARGIN.top);
  const lines = [];
  for (let value = from; value <= to; value += step) {
    lines.push(
      svg("path.grid", { d: `M${MARGIN.left} ${y(value)}H${width - MARGIN.right}` }),
      svg("text.end", { x: MARGIN.left - 8, y: y(value) + 4 }, value),
    );
  }
  return [y, lines];
}

/** One lane for each level, so that position tells it as well as colour. */
export function levelChart(history, levels, width) {
  const lane = (x, level, index) => {
    const top = MARGIN.top + index * LANE_HEIGHT;
    const marks = history.steps
      .filter((step) => step.minutes[level])
      .map((step) => {
        const [left, right] = [x(secondsOf(step.time)), x(secondsOf(step.time) + history.step_s)];
        return `M${left} ${top + 3}H${Math.max(right + 0.3, left + 2)}v${LANE_HEIGHT - 6}H${left}z`;
      });
    return [
      svg("path.grid", { d: `M${MARGIN.left} ${top + LANE_HEIGHT / 2}H${width - MARGIN.right}` }),
      svg("text.end", { x: MARGIN.left - 8, y: top + 13 }, capital(level)),
      svg(`path.lane.${level}`, { d: marks.join("") }),
    ];
  };
  return chart(history, width, levels.length * LANE_HEIGHT, "Level over time", (x) =>
    levels.map((level, index) => lane(x, level, index)),
  );
}

/** The mean as a line, in a band from the lowest value to the highest. The axis covers at least `least`. */
export function rangeChart(history, points, least, width, label) {
  const [y, axis] = valueAxis([...least, ...points.flatMap((point) => [point.min, point.max])], width);
  const runs = [];
  points.forEach((point, index) => {
    if (!index || secondsOf(point.time) - secondsOf(points[index - 1].time) > history.step_s) runs.push([]);
    runs.at(-1).push(point);
  });
  return chart(history, width, PLOT_HEIGHT, label, (x) => {
    const middle = (point) => x(secondsOf(point.time) + history.step_s / 2);
    const through = (run, key) => run.map((point) => `${middle(point)} ${y(point[key])}`).join("L");
    const alone = new Set(runs.filter((run) => run.length === 1).flat());
    const dot = (point) =>
      svg(`circle.point${point.lora ? ".lora" : ""}`, { cx: middle(point), cy: y(point.mean), r: 2.5 });
    return [
      axis,
      svg("path.band", {
        d: runs.map((run) => `M${through(run, "max")}L${through([...run].reverse(), "min")}z`).join(""),
      }),
      svg("path.line", { d: runs.map((run) => `M${through(run, "mean")}`).join("") }),
      points.filter((point) => point.lora || alone.has(point)).map(dot),
    ];
  });
}

export function pressureChart(history, width) {
  const readings = history.pressures;
  const [y, axis] = valueAxis(
    [60, 140, ...readings.flatMap((each) => [each.systolic_mmhg, each.diastolic_mmhg])],
    width,
  );
  const bar = (x, each) => `M${x - 2} ${y(each.systolic_mmhg)}h4m-2 0V${y(each.diastolic_mmhg)}m-2 0h4`;
  const bars = (x) =>
    svg("path.bars", { d: readings.map((each) => bar(x(secondsOf(each.time)), each)).join("") });
  return chart(history, width, PLOT_HEIGHT, "Blood pressure", (x) => [axis, bars(x)]);
}
