// The stretch that the user has chosen, and the command that cuts it out.
import { byId, emit, on } from "./dom.js";
import { INTO_FRAME, wallAt } from "./footage.js";
import { now, playback, position } from "./player.js";
import { clockOf, dayName, exactly, inFile, isoDay, lengthInWords } from "./time.js";

const TICK = 1 / 60;
let ends = {}; // `from` and `to` on the reel, as far as they were chosen
let selectedReel = null;

// Returns the chosen stretch, or null. An end that was not chosen is that of the other end's video.
export function selection() {
  const { reel } = playback.video, { from, to } = ends;
  if (from === undefined && to === undefined) return null;
  const { video } = reel.placeOf(from ?? to - TICK / 2);
  return { from: from ?? reel.at(video, 0), to: to ?? reel.at(video, video.duration) };
}

export function select(from, to) {
  ends = from === to ? {} : { from, to };
  showSelection();
}

export function startHere() {
  const from = Math.max(position() - INTO_FRAME, playback.video.reel.at(playback.video, 0));
  select(from, ends.to > from ? ends.to : undefined);
}

// The stretch ends where the picture that is on show does, so that it holds that picture.
export function endHere() {
  const to = position() - now() + Math.min((Math.floor(now() / TICK) + 1) * TICK, playback.video.duration);
  select(ends.from < to ? ends.from : undefined, to);
}

// The clip goes to the home folder under a name of its own, and so never into the archive.
function clipCommand({ from, to }) {
  const { video } = playback, { byClock, title } = video.reel;
  const name = title.replace(/\.\w{3,4}$/, "").replace(/[^\p{L}\p{N}]+/gu, "-").replace(/^-|-$/g, "").slice(0, 60);
  const stretch = byClock ? `${isoDay(from)}-${clockOf(from)}-to-${clockOf(to)}`.replaceAll(":", "") : `${from.toFixed(1)}s-to-${to.toFixed(1)}s`;
  const moment = (at) => (byClock ? `'${exactly(at)}'` : at.toFixed(3));
  return `recorder clip ${video.source} ~/${name}-${stretch}.mp4 --from ${moment(from)} --to ${moment(to)}`;
}

function showSelection() {
  const chosen = selection(), { video } = playback;
  byId("cut").hidden = !chosen;
  byId("command").value = chosen ? clipCommand(chosen) : "";
  byId("stretch").textContent = "";
  if (chosen) {
    const { from, to } = chosen, hasDays = video.reel.byClock && [from, to].some((at) => isoDay(at) !== isoDay(wallAt(video, now())));
    const words = (at) => (video.reel.byClock ? `${hasDays ? `${dayName(at)} ` : ""}${clockOf(at, true)}` : inFile(at));
    const seconds = video.reel.lanes.recorded.reduce((sum, [start, end]) => sum + Math.max(0, Math.min(end, to) - Math.max(start, from)), 0);
    byId("stretch").textContent = `${words(from)} to ${words(to)} (${lengthInWords(seconds)})`;
  }
  emit("selection");
}

on("video", () => {
  if (selectedReel !== playback.video.reel) ends = {};
  selectedReel = playback.video.reel;
  showSelection();
});
