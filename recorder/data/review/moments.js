// The list of marks and actions. The one that is chosen opens, and shows what it did.
import { List, byId, element, on, say } from "./dom.js";
import { INTO_FRAME, countBefore, reels } from "./footage.js";
import { pause, playback, position, show } from "./player.js";
import { releaseStills, still } from "./stills.js";
import { clockOf, dayName, inFile, lengthInWords } from "./time.js";

const FRAME = 1 / 60;
const MOST_LISTED = 120; // A week can have a hundred thousand, so the list holds only those nearby.
const momentList = new List(byId("moments").querySelector("ol"));
let listed = { reel: null, first: 0, buttons: [] };
let current = -1; // its number among the reel's moments
let opened = null; // the moment that was chosen, for as long as playback has not moved on

function listMoments(middle) {
  const { reel } = playback.video, { moments, byClock } = reel, items = [];
  const first = Math.max(0, Math.min(middle - MOST_LISTED / 2, moments.length - MOST_LISTED)), end = first + MOST_LISTED;
  const more = (words, number) => element("li", {}, element("button", { className: "more", onclick: () => chooseMoment(number) }, words));
  listed = { reel, first, buttons: [] };
  if (first) items.push(more(`${first} earlier`, first - 1));
  moments.slice(first, end).forEach((moment, place, shown) => {
    if (byClock && (!place || dayName(moment.at) !== dayName(shown[place - 1].at))) items.push(element("li", {}, element("h3", {}, dayName(moment.at))));
    const isFailure = moment.kind === "failure", button = element(
      "button", { className: moment.kind, onclick: () => chooseMoment(first + place) },
      element("span", { className: "at" }, byClock ? clockOf(moment.at) : inFile(moment.at)),
      element("span", { className: "kind" }, isFailure ? "failure" : moment.name),
      element("span", {}, isFailure ? "The test failed here" : moment.text),
    );
    listed.buttons.push(button);
    items.push(element("li", {}, button));
  });
  if (end < moments.length) items.push(more(`${moments.length - end} later`, end));
  releaseStills(momentList.container);
  momentList.fill(items);
}

function setCurrent(number, scrolls) {
  if (number >= 0 && !listed.buttons[number - listed.first]) listMoments(number);
  current = number;
  momentList.setCurrent(listed.buttons[number - listed.first], scrolls);
}

function effectOf({ video, time, before, after, response, position: place, end, data }) {
  const parts = data === undefined ? [] : [element("pre", {}, data)];
  if (before !== undefined) {
    const delay = response < FRAME ? "within one frame" : `after ${lengthInWords(response)}`;
    parts.push(element("small", {}, response === undefined ? "The screen did not change." : `The screen responded ${delay}.`));
    parts.push(still(video, before, "Before", place, end), still(video, after, after - time < FRAME ? "After" : `After, ${lengthInWords(after - time)} later`));
  }
  return parts.length ? element("div", { className: "effect" }, ...parts) : "";
}

function openMoment() {
  releaseStills(momentList.container);
  momentList.container.querySelector(".effect")?.remove();
  if (opened && playback.pendingTime === null) listed.buttons[current - listed.first].after(effectOf(opened));
  setCurrent(current, true);
}

export function chooseMoment(number) {
  const moment = playback.video.reel.moments[number];
  pause();
  show(moment.video, moment.time);
  opened = moment;
  setCurrent(number, false);
  openMoment();
}

// It goes by the moments' order, and not by their times, since several may share a frame.
export function stepToMoment(direction) {
  const { moments } = playback.video.reel, isPast = current >= 0 && position() - moments[current].at > 10 * INTO_FRAME;
  const number = current + (direction < 0 && isPast ? 0 : direction);
  if (moments[number]) chooseMoment(number);
  else say(`No ${direction > 0 ? "later" : "earlier"} mark or action`);
}

on("video", () => {
  const { reel } = playback.video;
  if (reel === listed.reel) return;
  [current, opened] = [-1, null];
  listMoments(countBefore(reel.moments, ({ at }) => at <= position()));
  byId("moments").hidden = !reel.moments.length;
});
on("loaded", () => opened && openMoment());

on("time", () => {
  const at = position(), { moments } = playback.video.reel;
  if (opened && Math.abs(at - opened.at) <= 10 * INTO_FRAME) return;
  // A click on one of its pictures leaves an action open.
  const time = playback.video === opened?.video && !playback.isPlaying && at - opened.at + opened.time;
  if (time !== false && opened.before - 0.1 <= time && time <= opened.after + 0.1) return;
  if (opened) {
    opened = null;
    openMoment();
  }
  const passed = countBefore(moments, (moment) => moment.at <= at) - 1;
  // A test's report is above the list, and must not be scrolled away.
  if (passed !== current) setCurrent(passed, !playback.video.test);
});

document.body.classList.toggle("has-actions", reels.some((reel) => reel.moments.some((moment) => "before" in moment)));
byId("details").hidden = reels.every((reel) => !reel.moments.length && !reel.videos[0].test);
