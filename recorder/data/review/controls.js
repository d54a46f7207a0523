// The buttons, the keys, and the words that say where the player is.
import { breakable, byId, copy, on, say, setText } from "./dom.js";
import { INTO_FRAME, SHORTEST_GAP, countBefore, wallAt } from "./footage.js";
import { stepToRow } from "./library.js";
import { copyLink } from "./links.js";
import { stepToMoment } from "./moments.js";
import { now, pause, play, playback, player, position, show, showAt } from "./player.js";
import { endHere, select, startHere } from "./selection.js";
import { strip } from "./strip.js";
import { HOUR, clockOf, dayName, exactly, inFile, onDay, readMoment, secondsOfDay } from "./time.js";
import { showSpan, view, zoom } from "./timeline.js";

function stepToChange(direction) {
  const { steps } = playback.video.reel, at = position() - INTO_FRAME;
  const step = steps[direction > 0 ? countBefore(steps, (one) => one <= at + INTO_FRAME) : countBefore(steps, (one) => one < at - INTO_FRAME) - 1];
  if (step === undefined) return say(`No ${direction > 0 ? "later" : "earlier"} change`);
  pause();
  showAt(step);
}

// It counts footage, so that it gets across a gap.
function stepBy(seconds) {
  const { video } = playback, time = now() + seconds, other = video.reel.videos[video.number + Math.sign(seconds)];
  if (!other || (time >= 0 && time < video.duration)) show(video, time);
  else show(other, time < 0 ? other.duration + time : time - video.duration);
}

function goToWall(wall) {
  const { reel } = playback.video, { video, time, distance } = reel.placeOf(wall), found = reel.at(video, time);
  say(distance > SHORTEST_GAP ? `No footage on ${dayName(wall)} at ${clockOf(wall)}. This is the nearest: ${dayName(found)}, ${clockOf(found)}.` : "");
  show(video, time);
}

// Goes to the same time on the next day that has footage, or to that day's nearest footage.
function stepToDay(direction) {
  const { reel } = playback.video, { recorded } = reel.lanes, at = position(), edge = onDay(at, direction > 0 ? 1 : 0);
  const span = recorded[direction > 0 ? countBefore(recorded, ([, to]) => to <= edge) : countBefore(recorded, ([from]) => from < edge) - 1];
  if (!reel.byClock || !span) return say(`No ${direction > 0 ? "later" : "earlier"} day`);
  const day = direction > 0 ? Math.max(span[0], edge) : Math.min(span[1], edge) - 1, wanted = onDay(day, 0, secondsOfDay(at));
  const { video, time } = reel.placeOf(wanted);
  goToWall(onDay(reel.at(video, time)) === onDay(day) ? wanted : day);
  if (view.to - view.from > 12 * HOUR && view.to - view.from < 36 * HOUR) showSpan(24 * HOUR);
}

function toggleMute() {
  player.muted = !player.muted;
  byId("mute").setAttribute("aria-pressed", player.muted);
}

function toggleFullScreen() {
  if (document.fullscreenElement) document.exitFullscreen();
  else if (document.fullscreenEnabled) document.querySelector("main").requestFullscreen();
  else player.webkitEnterFullscreen?.(); // An iPhone has it only for a video.
}

const KEYS = {
  " ": () => (playback.isPlaying ? pause() : play()),
  n: () => stepToChange(1), p: () => stepToChange(-1), ".": () => stepToChange(1), ",": () => stepToChange(-1),
  "]": () => stepToMoment(1), "[": () => stepToMoment(-1),
  j: () => stepToRow(1), k: () => stepToRow(-1),
  pagedown: () => stepToDay(1), pageup: () => stepToDay(-1),
  arrowright: () => stepBy(5), arrowleft: () => stepBy(-5),
  home: () => showAt(playback.video.reel.start), end: () => showAt(playback.video.reel.end),
  "+": () => zoom(1 / 2), "=": () => zoom(1 / 2), "-": () => zoom(2),
  g: () => byId("when").select(), "/": () => byId("filter").select(), t: () => byId("sought").select(),
  s: () => byId("skip").click(), m: toggleMute, f: toggleFullScreen,
  i: startHere, o: endHere, escape: () => select(),
  c: () => byId("command").value && copy(byId("command").value, "Copied. Run it in this page's folder."),
  l: copyLink,
};
const BUTTONS = {
  play: " ", player: " ", next: "n", previous: "p", "day-after": "pagedown", "day-before": "pageup", "zoom-in": "+", "zoom-out": "-",
  mute: "m", "full-screen": "f", from: "i", to: "o", copy: "c", clear: "escape", link: "l",
};

for (const [id, key] of Object.entries(BUTTONS)) {
  byId(id).addEventListener("click", (event) => {
    event.preventDefault();
    KEYS[key]();
  });
}
for (const button of byId("spans").children) button.onclick = () => showSpan(Number(button.dataset.seconds));

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase(), isField = event.target.matches("input:not(#skip), select");
  const hasModifier = (event.ctrlKey || event.altKey || event.metaKey) && !event.getModifierState("AltGraph");
  if (isField && key === "escape") event.target.blur();
  if (hasModifier || isField || !Object.hasOwn(KEYS, key) || (key === " " && event.target.matches("button, input, summary"))) return;
  if (key.startsWith("page") && !playback.video.reel.byClock) return;
  event.preventDefault();
  KEYS[key]();
});
// After a click with the mouse, the keys are the player's again.
document.addEventListener("click", (event) => event.detail && document.activeElement.matches("button, summary, #skip") && document.activeElement.blur());
byId("speed").onpointerdown = () => byId("speed").addEventListener("change", (event) => event.target.blur(), { once: true });
byId("speed").onchange = () => (player.playbackRate = player.defaultPlaybackRate = Number(byId("speed").value));
byId("speed").onchange(); // A browser may restore the field at a reload.
byId("command").onfocus = () => byId("command").select();

byId("go").onsubmit = (event) => {
  event.preventDefault();
  const wall = readMoment(byId("when").value, position(), playback.video.reel.end - 1);
  if (wall === null) return say("Write a time such as 14:02, Tue 14:02 or 2026-03-04 14:02");
  goToWall(wall);
  if (view.to - view.from > HOUR) showSpan(HOUR);
  byId("when").blur();
};

// A browser downloads nothing from a local file, which is on this machine anyway.
const isLocal = location.protocol === "file:";
byId("copy-path").onclick = () => copy(decodeURIComponent(new URL(byId("file").href).pathname), "The video's path is copied");

on("video", () => {
  const { reel, url, duration, audio } = playback.video;
  byId("title").replaceChildren(...breakable(reel.title));
  Object.assign(byId("file"), { href: `./${url}`, hidden: !url || isLocal });
  byId("copy-path").hidden = !url || !isLocal;
  byId("transport").hidden = !duration;
  byId("calendar").hidden = !reel.byClock;
  byId("mute").hidden = !audio.length && !reel.lanes.audio.length;
});

on("time", () => {
  const { video } = playback, time = now(), wall = wallAt(video, time), { byClock } = video.reel;
  const words = byClock ? clockOf(wall, true) : `${inFile(time)} / ${inFile(video.duration)}`;
  setText("play", playback.isPlaying ? "Pause" : "Play");
  if (byId("time").textContent === words && playback.isPlaying) return;
  setText("time", words);
  setText("wall", wall && !byClock ? `${dayName(wall)}, ${clockOf(wall)}` : "");
  setText("day", byClock ? dayName(wall, true) : "");
  byId("time").title = byId("wall").title = byId("wall").dateTime = wall ? exactly(wall) : "";
  Object.assign(strip, { ariaValueNow: position().toFixed(1), ariaValueText: words });
});
