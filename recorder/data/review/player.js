// Plays a reel: it loads one video after another, and gets past gaps and files that do not play.
import { byId, element, emit, say } from "./dom.js";
import { INTO_FRAME, SHORTEST_GAP, addFault, countBefore, wallAt } from "./footage.js";
import { clockOf, lengthInWords } from "./time.js";

export const player = byId("player");
export const playback = {
  video: null, // the one in the player
  pendingTime: null, // where to go once it has loaded
  isPlaying: false, // It stays so from one segment to the next.
};
const BEFORE_EVENT = 0.1, AFTER_EVENT = 0.5; // What "Skip idle" still plays, in seconds.
const MIME_TYPES = { hevc: 'video/mp4; codecs="hvc1.1.6.L93.B0"', h264: 'video/mp4; codecs="avc1.640029"' };
const NOTICES = {
  killed: "This file was never closed, as happens when a recording is killed. It plays up to the last second that was saved.",
  open: "This recording was still being written when the page was made.",
  truncated: "This file is truncated, as by a copy that was interrupted. It plays as far as it goes.",
};
let lastPiece = null; // the stretch with no pause in it that playback was last in
let skipped = []; // the files that playback has got past since it last showed a picture

export const now = () => playback.pendingTime ?? Math.max(0, player.currentTime - playback.video.zero);
export const position = () => playback.video.reel.at(playback.video, now());
export const urlOf = (video) => video.blobUrl ?? `./${video.url}`;

// Chromium learns the end of a piece of a longer MP4 only as it reads on, and stops a seek short until then.
export function goTo(media, video, time) {
  const target = (video.zero ?? 0) + time + INTO_FRAME;
  media.currentTime = target;
  media.ondurationchange = video.zero && media.duration < target ? () => goTo(media, video, time) : null;
}

// Unless a callback waits for frames, Chromium may never paint one that a seek brings in a pause.
export function onEachFrame(media, listener = () => {}) {
  media.requestVideoFrameCallback?.(() => {
    listener();
    onEachFrame(media, listener);
  });
}

export function showProblem(title, advice) {
  Object.assign(byId("problem"), { hidden: false }).replaceChildren(element("strong", {}, title), element("p", {}, advice));
}

export function show(video, time = 0) {
  time = Math.max(0, Math.min(time, video.duration - 2 * INTO_FRAME));
  lastPiece = null;
  if (video !== playback.video) load(video, time);
  else if (playback.pendingTime === null) goTo(player, video, time);
  else playback.pendingTime = time;
  emit("time");
}

export function showAt(at) {
  const { video, time } = playback.video.reel.placeOf(at);
  show(video, time);
}

function load(video, time) {
  const before = playback.video;
  if (video.reel !== before?.reel) playback.isPlaying = false;
  if (before?.blobUrl) URL.revokeObjectURL(before.blobUrl);
  delete before?.blobUrl;
  Object.assign(playback, { video, pendingTime: time });
  player.ondurationchange = null;
  byId("problem").hidden = true;
  Object.assign(byId("notice"), { textContent: NOTICES[video.condition] ?? "", hidden: !NOTICES[video.condition] });
  player.removeAttribute("src");
  if (video.url && !video.problem) player.src = urlOf(video);
  else player.load();
  emit("video");
  if (video.problem) {
    giveUp("is damaged or truncated", `${video.problem}.`);
  } else if (!video.url) {
    showProblem("This test has no video", `The reason: ${video.test.notes[0] ?? (video.test.failures.length ? "its recording did not begin" : "only the videos of failed tests were kept")}.`);
  }
}

// Says why the video does not play, and goes on to the next if a series is playing.
function giveUp(cause, advice) {
  const { video } = playback, name = video.series ? `The segment of ${clockOf(wallAt(video, 0))}` : "The video";
  playback.pendingTime = now();
  showProblem(`${name} ${cause}`, advice);
  if (video.series) {
    addFault(video);
    emit("fault");
  }
  skipped = [`${name} ${cause}`, ...skipped];
  player.pause();
  setTimeout(() => playback.video === video && playback.isPlaying && goOn());
}

function giveUpOnCodec() {
  const codec = playback.video.codec.toUpperCase();
  giveUp(`is ${codec}, which this browser cannot play`, "Try another browser, or make a copy with: recorder clip VIDEO copy.mp4 --codec h264");
}

player.addEventListener("error", () => {
  const { video } = playback, isThere = /DEMUXER|DECODE|NS_ERROR_DOM_MEDIA|decoder/i.test(player.error.message);
  if (!isThere) giveUp("is missing", `The page looks for it at ${decodeURIComponent(video.url)}, from its own folder. It has been deleted, or was not moved with the page.`);
  else if (video.codec === "ffv1" || (MIME_TYPES[video.codec] && !player.canPlayType(MIME_TYPES[video.codec]))) giveUpOnCodec();
  else giveUp("is damaged or truncated", "The browser cannot decode this part of the file.");
});

// A seek before the first frame is decoded could leave that frame on show.
player.addEventListener("loadeddata", async () => {
  const { video } = playback;
  if (!player.videoWidth) return giveUpOnCodec(); // The browser would play just its audio.
  // A server that takes no ranges allows no seeking, so the file is fetched whole.
  const canSeek = player.seekable.length && player.seekable.end(0) > 0;
  if (!canSeek && location.protocol.startsWith("http") && !video.blobUrl) {
    const blob = await (await fetch(urlOf(video))).blob();
    if (video === playback.video) player.src = video.blobUrl = URL.createObjectURL(blob);
    return;
  }
  // In a piece of a longer video, Chromium counts on from the times that it had there. Firefox does
  // not, although it may report the length from there.
  const excess = "mozHasAudio" in player ? 0 : player.duration - video.duration;
  video.zero = Math.max(player.currentTime, excess) > video.origin / 2 ? video.origin : 0;
  goTo(player, video, playback.pendingTime ?? 0);
  playback.pendingTime = null;
  skipped = [];
  if (playback.isPlaying) play();
  emit("loaded");
  emit("time");
});

function goOn() {
  const { video } = playback, next = video.reel.videos[video.number + 1];
  if (!next) return pause();
  const gap = video.reel.byClock ? wallAt(next, 0) - wallAt(video, video.duration) : 0;
  if (!byId("problem").hidden) say(`${skipped[0]}, so it was skipped${skipped[1] ? `, with ${skipped.length - 1} before it` : ""}`);
  else if (gap > SHORTEST_GAP) sayGap(gap);
  show(next);
}

const sayGap = (seconds) => say(`Jumped over ${lengthInWords(seconds)} with no footage`);

export function play() {
  playback.isPlaying = true;
  if (!byId("problem").hidden) goOn();
  else if (player.ended && playback.video.reel.videos[1]) goOn();
  else if (playback.pendingTime === null) player.play().catch(() => {}); // A pause may come first.
  emit("time");
}

export function pause() {
  playback.isPlaying = false;
  player.pause();
  emit("time");
}

function skipIdle() {
  const { reel } = playback.video, at = position();
  const next = reel.busy[countBefore(reel.busy, ([, to]) => to + AFTER_EVENT < at)]?.[0] ?? reel.end;
  if (next - at <= 2 * BEFORE_EVENT) return;
  const { video, time } = reel.placeOf(next), gapEnds = reel.lanes.recorded.findIndex(([from]) => at < from && from <= next);
  if (gapEnds > 0) sayGap(reel.lanes.recorded[gapEnds][0] - reel.lanes.recorded[gapEnds - 1][1]);
  // A step back could lead into the pause before it.
  show(video, reel.at(video, time) - reel.at(video, time - BEFORE_EVENT) > 2 * BEFORE_EVENT ? time : time - BEFORE_EVENT);
}

function noticePause() {
  const { stretches } = playback.video, piece = countBefore(stretches, ([start]) => start <= now()) - 1;
  if (lastPiece !== null && piece === lastPiece + 1 && stretches[lastPiece]) {
    const [start, end, wall] = stretches[lastPiece], gap = stretches[piece][2] - (wall + end - start);
    if (gap > SHORTEST_GAP) sayGap(gap);
  }
  lastPiece = piece;
}

function followPlayback() {
  if (playback.isPlaying && playback.pendingTime === null && !player.seeking) {
    noticePause();
    // A truncated file promises more than it has, and a browser would wait for that for ever.
    if (playback.video.condition === "truncated" && now() > playback.video.duration - AFTER_EVENT) goOn();
    else if (byId("skip").checked) skipIdle();
  }
  emit("time");
}

let animation;
player.addEventListener("play", function eachFrame() {
  cancelAnimationFrame(animation);
  playback.isPlaying ||= !player.paused; // A media key can start it too.
  followPlayback();
  if (!player.paused) animation = requestAnimationFrame(eachFrame);
});
player.addEventListener("pause", () => player.paused && !player.ended && playback.pendingTime === null && pause());
player.addEventListener("ended", () => playback.isPlaying && goOn());
for (const event of ["timeupdate", "seeked"]) player.addEventListener(event, followPlayback);
onEachFrame(player);
