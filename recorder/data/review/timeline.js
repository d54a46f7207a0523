// The timeline: which part of the reel it shows, the playhead, and what a mouse or a finger does there.
import { byId, element, on } from "./dom.js";
import { SHORTEST_GAP, countBefore, wallAt } from "./footage.js";
import { goTo, onEachFrame, playback, position, showAt, urlOf } from "./player.js";
import { select, selection } from "./selection.js";
import { RULER_HEIGHT, drawStrip, strip } from "./strip.js";
import { DAY, clockOf, dayName, inFile, lengthInWords, onDay } from "./time.js";

export const view = { from: 0, to: 1 };
const LEGEND = { recorded: "recorded", gap: "no footage", change: "screen", audio: "audio", mark: "mark", input: "input", pause: "pause", failure: "failure", fault: "does not play" };
const SHORTEST_VIEW = 1, TAP_PIXELS = 8;
const scout = element("video", { muted: true }); // It finds the picture under the pointer.
let shownReel = null, lastPosition = null, stripWidth = 0;

const viewLength = () => view.to - view.from;
const xOf = (at) => ((at - view.from) / viewLength()) * stripWidth;
const atOf = (event) => view.from + Math.min(Math.max((event.clientX - strip.getBoundingClientRect().left) / stripWidth, 0), 1) * viewLength();

// By the clock, the view may reach over whole days, and over a week however little footage there is.
function limits({ byClock, start, end }) {
  return byClock ? [Math.min(onDay(start), onDay(end, -6)), onDay(end, 1)] : [start, Math.max(end, 0.001)];
}

export function setView(from, length) {
  const [first, last] = limits(shownReel);
  length = Math.min(Math.max(length, SHORTEST_VIEW), last - first);
  view.from = Math.min(Math.max(from, first), last - length);
  view.to = view.from + length;
  redraw();
}

// Shows that many seconds around the playhead. A day is shown from midnight to midnight.
export function showSpan(seconds) {
  const at = position();
  if (seconds === DAY) setView(onDay(at), onDay(at, 1) - onDay(at));
  else setView(at - seconds / 2, seconds);
}

export function zoom(factor, around = position()) {
  if (around < view.from || around > view.to) around = (view.from + view.to) / 2;
  const length = Math.max(viewLength() * factor, SHORTEST_VIEW);
  setView(around - ((around - view.from) * length) / viewLength(), length);
}

function redraw() {
  stripWidth = strip.clientWidth;
  drawStrip(shownReel, view);
  placeSelection();
  byId("playhead").style.translate = `${xOf(position())}px`;
}

function placeSelection() {
  const chosen = selection(), clamp = (at) => Math.min(Math.max(xOf(at), -4), stripWidth + 4);
  byId("chosen").hidden = !chosen;
  if (chosen) Object.assign(byId("chosen").style, { left: `${clamp(chosen.from)}px`, width: `${clamp(chosen.to) - clamp(chosen.from)}px` });
}

on("video", () => {
  const { reel } = playback.video;
  if (reel === shownReel) return;
  shownReel = reel;
  const has = (name) => (name === "gap" ? reel.byClock : name === "recorded" ? reel.byClock : reel.lanes[name].length);
  byId("legend").replaceChildren(...Object.keys(LEGEND).filter(has).map((name) => element("span", { className: name }, LEGEND[name])));
  Object.assign(strip, { ariaValueMin: reel.start, ariaValueMax: reel.end });
  // Of days of footage it shows the last 24 hours, and of less than that, all.
  const margin = reel.byClock ? Math.min(reel.end - reel.start, DAY) / 50 : 0, length = Math.min(reel.end - reel.start, DAY) + 2 * margin;
  setView(reel.byClock ? reel.end + margin - length : 0, reel.byClock ? length : reel.end);
});

on("time", () => {
  const at = position(), isInView = (one) => view.from <= one && one <= view.to;
  // The view follows a jump, and playback that runs out of it. It stays if the user has moved it away.
  const hasJumped = Math.abs(at - lastPosition) > 2 * SHORTEST_GAP * Math.max(1, Number(byId("speed").value));
  if (!isInView(at) && at !== lastPosition && (hasJumped || isInView(lastPosition) || !playback.isPlaying)) {
    setView(at - viewLength() * (playback.isPlaying ? 0.1 : 0.5), viewLength());
  }
  lastPosition = at;
  byId("playhead").style.translate = `${xOf(at)}px`;
});
on("fault", redraw);
on("selection", () => shownReel && placeSelection());
new ResizeObserver(() => shownReel && redraw()).observe(strip);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);

// The read-out under the pointer

function readOut(at) {
  const { video, time, distance } = shownReel.placeOf(at), reach = (4 * viewLength()) / stripWidth;
  const { moments, lanes: { recorded }, byClock } = shownReel, wall = byClock ? at : wallAt(video, time);
  const lines = [byClock ? `${dayName(at)}, ${clockOf(at, viewLength() < 60)}` : [inFile(time), wall && clockOf(wall)].filter(Boolean).join(" · ")];
  const isGap = distance > SHORTEST_GAP, after = countBefore(recorded, ([from]) => from <= at);
  if (isGap) lines.push(recorded[after] && after ? `No footage for ${lengthInWords(recorded[after][0] - recorded[after - 1][1])}` : "No footage");
  const near = moments[countBefore(moments, (moment) => moment.at < at - reach)];
  if (near?.at <= at + reach) lines.push(`${near.name}: ${near.text.slice(0, 80)}`);
  const preview = Object.assign(byId("preview"), { hidden: false });
  preview.lastChild.textContent = lines.join("\n");
  preview.style.left = `${Math.min(Math.max(xOf(at) - preview.offsetWidth / 2, 0), stripWidth - preview.offsetWidth)}px`;
  if (isGap || !video.size || scout.getAttribute("src") !== urlOf(video)) byId("thumbnail").hidden = true;
  scout.wanted = !isGap && video.size && { video, time };
  if (!scout.wanted) return;
  if (scout.getAttribute("src") !== urlOf(video)) scout.src = urlOf(video);
  else if (scout.readyState) goTo(scout, video, time);
}

function drawThumbnail() {
  if (byId("preview").hidden || !scout.wanted || !scout.videoWidth) return;
  const width = 232 * devicePixelRatio, height = (width * scout.videoHeight) / scout.videoWidth;
  const context = Object.assign(byId("thumbnail"), { width, height, hidden: false }).getContext("2d");
  context.imageSmoothingQuality = "high";
  context.drawImage(scout, 0, 0, width, height);
}
scout.addEventListener("loadeddata", () => scout.wanted && goTo(scout, scout.wanted.video, scout.wanted.time));
scout.addEventListener("seeked", drawThumbnail);
onEachFrame(scout, drawThumbnail); // Chromium may report a seek while it still holds the frame from before.

// A mouse seeks, selects with Shift, and moves the view by the ruler. A finger taps to seek, drags
// to move a view that is zoomed in, and pinches to zoom.

const pointers = new Map(); // the last x of each that is down
let drag = null;

strip.addEventListener("pointerdown", (event) => {
  strip.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, event.clientX);
  const isZoomed = view.from > shownReel.start || view.to < shownReel.end;
  const pans = event.pointerType === "touch" ? isZoomed || pointers.size > 1 : event.offsetY < RULER_HEIGHT && isZoomed;
  drag = { mode: event.shiftKey ? "select" : pans ? "pan" : "seek", at: atOf(event), x: event.clientX, isTap: pointers.size === 1 };
  if (drag.mode !== "pan" && event.pointerType !== "touch") showAt(drag.at);
});

strip.addEventListener("pointermove", (event) => {
  const before = pointers.get(event.pointerId);
  if (drag && before !== undefined) {
    const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
    drag.isTap &&= Math.abs(event.clientX - drag.x) < TAP_PIXELS;
    pointers.set(event.pointerId, event.clientX);
    if (other !== undefined) zoom(Math.max(Math.abs(before - other), 1) / Math.max(Math.abs(event.clientX - other), 1), atOf({ clientX: other }));
    else if (drag.mode === "pan") setView(view.from + ((before - event.clientX) * viewLength()) / stripWidth, viewLength());
    else showAt(atOf(event));
    if (drag.mode === "select") select(...[drag.at, atOf(event)].sort((a, b) => a - b));
  }
  if (event.pointerType !== "touch") readOut(atOf(event));
});

for (const name of ["pointerup", "pointercancel"]) {
  strip.addEventListener(name, (event) => {
    if (name === "pointerup" && drag?.isTap) showAt(drag.at);
    pointers.delete(event.pointerId);
    if (!pointers.size) drag = null;
  });
}
strip.addEventListener("pointerleave", () => (byId("preview").hidden = true));

strip.addEventListener("wheel", (event) => {
  event.preventDefault();
  const [across, down] = [event.deltaX, event.deltaY].map((delta) => delta * (event.deltaMode ? 30 : 1));
  if (Math.abs(across) > Math.abs(down)) setView(view.from + (across * viewLength()) / stripWidth, viewLength());
  else zoom(2 ** (down / (event.ctrlKey ? 60 : 240)), atOf(event)); // A touchpad's pinch comes with Ctrl.
  readOut(atOf(event));
}, { passive: false });
