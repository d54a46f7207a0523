// The page's address holds the video and the time, so that a link or a reload leads to that moment.
import { byId, copy, on } from "./dom.js";
import { INTO_FRAME, reels, videos } from "./footage.js";
import { now, pause, playback, show, showProblem } from "./player.js";
import { openingTime } from "./report.js";

const KEEP_INTERVAL = 500; // in milliseconds. Browsers limit how often an address may change.
let keeper = null, isLost = false;

const idOf = (video) => video.url ?? video.title;
const hashOfNow = () => `#${new URLSearchParams({ v: idOf(playback.video), t: Math.max(0, now() - INTO_FRAME).toFixed(3) })}`;

function keepPlace() {
  keeper = null;
  if (!isLost) history.replaceState(null, "", hashOfNow());
}

export function copyLink() {
  keepPlace();
  copy(location.href, "The link to this moment is copied");
}

// With no link, a series opens at its newest footage, and a test run at its first failure.
function openFirst() {
  const [first] = videos, newest = reels[0].videos.findLast((video) => !video.problem) ?? first;
  if (first.series) show(newest, newest.duration);
  else show(first, openingTime(first));
}

export function followLink() {
  const link = new URLSearchParams(location.hash.slice(1)), wanted = link.get("v");
  const video = wanted === null ? videos[0] : videos.find((one) => idOf(one) === wanted);
  if (video && link.has("t")) show(video, Number(link.get("t")) || 0);
  else if (video && wanted) show(video, openingTime(video));
  else openFirst();
  if (video) return;
  pause();
  showProblem("The recording that this link names is not on this page", `It was ${wanted}. It may have been deleted, or the page made anew. Choose other footage to go on.`);
  isLost = hashOfNow();
}

on("time", () => {
  if (isLost && isLost !== hashOfNow()) {
    isLost = false;
    if (playback.pendingTime === null) byId("problem").hidden = true;
  }
  if (!playback.isPlaying) byId("link").href = hashOfNow();
  keeper ??= setTimeout(keepPlace, KEEP_INTERVAL);
});
addEventListener("hashchange", followLink);
