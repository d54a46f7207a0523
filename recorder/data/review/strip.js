// Draws the timeline's picture. That happens when the view changes, and never for playback alone.
import { byId } from "./dom.js";
import { countBefore } from "./footage.js";
import { DAY, HOUR, MINUTE, clockOf, dayName, inFile, onDay } from "./time.js";

export const strip = byId("strip");
export const RULER_HEIGHT = 20;
// From the bottom to the top: each lane's colour, top, height, and least width of a bar.
const LANES = {
  recorded: ["recorded", 20, 56, 1], fault: ["failure", 72, 4, 3], change: ["change", 34, 24, 2], audio: ["audio", 60, 3, 1],
  input: ["input", 65, 9, 2], mark: ["mark", 22, 10, 3], pause: ["pause", 20, 56, 2], failure: ["failure", 20, 56, 4],
};
const STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, MINUTE, 120, 300, 600, 900, 1800, HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR];
const LABEL_WIDTH = 74;

function* multiples(step, from, to) {
  for (let count = Math.ceil(from / step); count * step <= to; count++) yield count * step;
}

// Yields each tick's position and label, and whether it begins a day.
function* ticks(byClock, from, to, width) {
  const least = ((to - from) * LABEL_WIDTH) / width, step = STEPS.find((one) => one >= least) ?? Math.ceil(least / DAY) * DAY;
  if (!byClock) {
    for (const at of multiples(step, from, to)) yield [at, step < 1 ? inFile(at) : inFile(at).slice(0, -2), false];
    return;
  }
  for (let day = onDay(from); day <= to; day = onDay(day, Math.ceil(step / DAY))) {
    yield [day, dayName(day), true];
    // Steps of hours must follow the clock when it changes for the summer.
    const times = step >= HOUR ? [...multiples(step, 1, DAY - 1)].map((seconds) => onDay(day, 0, seconds))
      : [...multiples(step, Math.max(step, from - day), Math.min(to, onDay(day, 1) - step / 2) - day)].map((seconds) => day + seconds);
    for (const at of times) yield [at, step >= MINUTE ? clockOf(at).slice(0, 5) : clockOf(at, step < 1), false];
  }
}

// Its cost depends on the width in pixels, and hardly on how many intervals there are.
function drawLane(context, intervals, { from, to }, width, [, top, height, least], showsDensity) {
  const seconds = (to - from) / width, x = (at) => Math.min(Math.max((at - from) / seconds, 0), width);
  let number = countBefore(intervals, ([, end]) => end < from);
  while (number < intervals.length && intervals[number][0] <= to) {
    const left = x(intervals[number][0]), columnEnd = from + (left + least) * seconds;
    const next = Math.max(number + 1, countBefore(intervals, ([start]) => start < columnEnd));
    const length = Math.max(least, x(intervals[next - 1][1]) - left);
    // Where a column stands for minutes, its height tells a busy time from a single change.
    const isCoarse = showsDensity && seconds > 1 && length < 2 * least;
    const tall = isCoarse ? height * Math.max(0.25, Math.min(1, Math.log1p(next - number) / Math.log1p(least * seconds))) : height;
    context.fillRect(Math.min(left, width - least), top + height - tall, length, tall);
    number = next;
  }
}

export function drawStrip(reel, view) {
  const { clientWidth: width, clientHeight: height } = strip, style = getComputedStyle(strip);
  if (!width) return;
  Object.assign(strip, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const context = strip.getContext("2d"), use = (name) => (context.fillStyle = style.getPropertyValue(`--${name}`));
  const x = (at) => ((at - view.from) / (view.to - view.from)) * width;
  context.scale(devicePixelRatio, devicePixelRatio);
  for (const [name, lane] of Object.entries(LANES)) {
    use(lane[0]);
    drawLane(context, reel.lanes[name], view, width, lane, name === "change");
  }
  const failures = reel.lanes.failure.map(([at]) => x(at));
  for (const [at, label, isDay] of ticks(reel.byClock, view.from, view.to, width)) {
    use(isDay ? "soft" : "line");
    context.fillRect(Math.round(x(at)), isDay ? 0 : 6, 1, isDay ? height : RULER_HEIGHT - 6);
    use(isDay ? "text" : "soft");
    context.font = `${isDay ? 600 : 400} 11px system-ui, sans-serif`;
    const isClear = failures.every((left) => left < x(at) - 26 || left > x(at) + 66) && x(at) + 4 + context.measureText(label).width < width;
    if (isClear && x(at) >= 0) context.fillText(label, x(at) + 4, 14);
  }
  context.font = "600 11px system-ui, sans-serif";
  for (const middle of failures.filter((one) => one >= 0 && one <= width)) {
    const left = Math.min(Math.max(middle - 24, 0), width - 52);
    use("failure");
    context.fillRect(left, 2, 52, RULER_HEIGHT - 2);
    use("panel");
    context.fillText("failure", left + 26 - context.measureText("failure").width / 2, 15);
  }
}
