"use strict";
// Users' text reaches the page only through textContent.
const videos = JSON.parse(document.getElementById("videos").textContent);
const byId = (id) => document.getElementById(id);
const [player, thumbnail, strip, dayStrip] = ["player", "thumbnail", "strip", "day-strip"].map(byId);
const scout = Object.assign(document.createElement("video"), { muted: true }); // It finds the thumbnails.
const INTO_FRAME = 0.002; // A seek to a frame's very start may show the one before.
const BEFORE_EVENT = 0.1, AFTER_EVENT = 0.5;

let video = null; // the one in the player
let pendingTime = null; // where to go once it has loaded
let zero = 0; // the player's time at the video's start
let isPlaying = false; // It stays so at the end of a segment.
let selection = {}; // `from` and `to`, each a video and a time in it

function element(tag, text, className) {
  return Object.assign(document.createElement(tag), { textContent: text, className: className ?? "" });
}

// Times

const pad = (number, digits = 2) => String(number).padStart(digits, "0");
const now = () => pendingTime ?? player.currentTime - zero;

function inFile(seconds) {
  const tenths = Math.floor(seconds * 10 + 0.05), minutes = Math.floor(tenths / 600);
  const head = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${pad(minutes % 60)}`;
  return `${head}:${pad(Math.floor(tenths / 10) % 60)}.${tenths % 10}`;
}

function wallAt(one, time) {
  const stretch = one.stretches.findLast(([start]) => start <= time) ?? one.stretches[0];
  return stretch ? new Date(1000 * (stretch[2] + time - stretch[0])) : null;
}

const dayOf = (date) => `${date.getFullYear()}-${pad(date.getMonth() + 1)}-${pad(date.getDate())}`;
const clockOf = (date) => [date.getHours(), date.getMinutes(), date.getSeconds()].map((n) => pad(n)).join(":");

function exactly(date) {
  const east = -date.getTimezoneOffset(), minutes = Math.abs(east);
  const zone = `${east < 0 ? "-" : "+"}${pad(Math.floor(minutes / 60))}:${pad(minutes % 60)}`;
  return `${dayOf(date)} ${clockOf(date)}.${pad(date.getMilliseconds(), 3)}${zone}`;
}

// What is known of each video

for (const one of videos) {
  const pauses = one.stretches.slice(1).map(([time], number) => {
    const [start, end, wall] = one.stretches[number];
    const length = one.stretches[number + 1][2] - (wall + end - start);
    return { time, type: "pause", text: length < 0 ? "the clock went back" : `${inFile(length)} left out` };
  });
  one.moments = [...one.moments, ...pauses].sort((a, b) => a.time - b.time);
  // A crash may come before a mark's own frame is in the file.
  for (const moment of one.moments) moment.time = Math.min(moment.time, one.duration - 2 * INTO_FRAME);
  one.steps = [...new Set(one.changes.flat())];
  one.busy = [[0, 0], ...one.changes, ...one.sounds, ...one.moments.map(({ time }) => [time, time])]
    .sort((a, b) => a[0] - b[0]);
  one.day = one.series && one.stretches.length ? `${one.series} · ${dayOf(wallAt(one, 0))}` : null;
}

const kindOf = (moment) => (["mark", "pause"].includes(moment.type) ? moment.type : "input");

function neighbour(step) {
  const other = videos[videos.indexOf(video) + step];
  return video.day && other?.series === video.series && other.source === video.source ? other : null;
}

// The player

function show(one, time = 0) {
  if (one !== video) {
    const goesOn = video && isPlaying && one === neighbour(1);
    isPlaying = false;
    if (!video || !one.day || one.source !== video.source) selection = {};
    video = one;
    pendingTime = time;
    player.ondurationchange = scout.ondurationchange = null;
    byId("problem").hidden = true;
    player.src = scout.src = byId("file").href = one.url;
    player.poster = one.poster;
    byId("title").textContent = one.title;
    Object.assign(byId("verdict"), { textContent: one.verdict, hidden: !one.verdict });
    byId("verdict").classList.toggle("failed", one.verdict === "failed");
    byId("day").hidden = !one.day;
    listMoments();
    videos.forEach((other) => other.button?.setAttribute("aria-current", other === one));
    one.button?.scrollIntoView({ block: "nearest" });
    if (goesOn) play();
  } else {
    seek(time);
  }
  showSelection();
}

// Chromium learns the end of a piece of a longer MP4 only as it reads on, and stops a seek short until then.
function goTo(media, time) {
  media.currentTime = zero + time;
  media.ondurationchange = zero && media.duration < zero + time ? () => goTo(media, time) : null;
}

function seek(time) {
  time = Math.min(Math.max(time, 0), video.duration - 2 * INTO_FRAME);
  if (pendingTime === null) goTo(player, time + INTO_FRAME);
  else pendingTime = time;
  update();
}

const play = () => player.play().catch(() => {}); // A pause or another video may come first.

// A seek before the first frame is decoded could leave that frame, or the poster, on show.
player.addEventListener("loadeddata", async () => {
  // A server that takes no ranges allows no seeking, so the file is fetched whole.
  const canSeek = player.seekable.length && player.seekable.end(0) > 0;
  if (!canSeek && location.protocol.startsWith("http") && !player.src.startsWith("blob:")) {
    const one = video, blob = await (await fetch(one.url)).blob();
    if (one === video) player.src = scout.src = URL.createObjectURL(blob);
    return;
  }
  // In a piece of a longer video, Chromium counts on from the times that it had there. Others do not.
  zero = Math.max(player.currentTime, player.duration - video.duration) > video.origin / 2 ? video.origin : 0;
  const time = pendingTime ?? 0;
  pendingTime = null;
  player.playbackRate = Number(byId("speed").value);
  seek(time);
});
player.addEventListener("error", () => (byId("problem").hidden = false));
player.addEventListener("ended", () => isPlaying && neighbour(1) && show(neighbour(1)));
player.addEventListener("play", () => (isPlaying = true));
player.addEventListener("pause", () => (isPlaying &&= player.ended));
for (const event of ["timeupdate", "seeked", "pause"]) player.addEventListener(event, update);
player.addEventListener("play", function eachFrame() {
  update();
  if (!player.paused) requestAnimationFrame(eachFrame);
});

// Unless a callback waits for frames, Chromium may never paint one that a seek brings in a pause.
(function awaitFrames() {
  player.requestVideoFrameCallback?.(awaitFrames);
})();

function skipIdle() {
  const time = now();
  if (video.busy.some(([start, end]) => start - 2 * BEFORE_EVENT <= time && time <= end + AFTER_EVENT)) return;
  const next = video.busy.find(([start]) => start > time);
  if (next) goTo(player, next[0] - BEFORE_EVENT);
  else if (neighbour(1)) show(neighbour(1), neighbour(1).busy[1] ? 0 : AFTER_EVENT + BEFORE_EVENT);
  else if (time < video.duration - AFTER_EVENT) goTo(player, video.duration - BEFORE_EVENT);
}

function step(direction, timesOf) {
  const time = now() - INTO_FRAME;
  let one = video, found = direction > 0
    ? timesOf(one).find((at) => at > time + INTO_FRAME)
    : timesOf(one).findLast((at) => at < time - INTO_FRAME);
  while (found === undefined) {
    one = videos[videos.indexOf(one) + direction];
    if (!video.day || one?.source !== video.source) return say(`Nothing ${direction > 0 ? "later" : "earlier"}`);
    found = timesOf(one).at(direction > 0 ? 0 : -1);
  }
  isPlaying = false;
  player.pause();
  show(one, found);
}

function update() {
  if (byId("skip").checked && !player.paused && !player.seeking && pendingTime === null) skipIdle();
  const time = now(), wall = wallAt(video, time);
  byId("play").textContent = player.paused ? "Play" : "Pause";
  byId("time").textContent = `${inFile(time)} / ${inFile(video.duration)}`;
  byId("wall").textContent = wall ? `${dayOf(wall)} ${clockOf(wall)}.${Math.floor(wall.getMilliseconds() / 100)}` : "";
  byId("wall").dateTime = byId("wall").title = wall ? exactly(wall) : "";
  const which = videos.length > 1 ? { v: video.url.slice(2) } : {};
  byId("link").href = `#${new URLSearchParams({ ...which, t: Math.max(0, time - INTO_FRAME).toFixed(3) })}`;
  strip.setAttribute("aria-valuemax", video.duration);
  strip.setAttribute("aria-valuenow", time.toFixed(1));
  strip.setAttribute("aria-valuetext", inFile(time));
  const passed = video.moments.findLast((moment) => moment.time <= time);
  const current = document.querySelector("aside [aria-current]");
  if (current !== (passed?.button ?? null)) {
    current?.removeAttribute("aria-current");
    passed?.button.setAttribute("aria-current", true);
    if (matchMedia("(min-width: 901px)").matches) passed?.button.scrollIntoView({ block: "nearest" });
  }
  drawStrip(time);
  if (video.day) drawDay(wall);
}

// The strips

function pen(canvas, start, end) {
  const { clientWidth: width, clientHeight: height } = canvas, style = getComputedStyle(canvas);
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const context = canvas.getContext("2d"), colours = {};
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "10px system-ui, sans-serif";
  const x = (time) => ((time - start) / (end - start)) * width;
  const use = (name) => (context.fillStyle = colours[name] ??= style.getPropertyValue(`--${name}`));
  return {
    bar(name, from, to, top, tall, least = 2) {
      use(name);
      context.fillRect(Math.min(x(from), width - least), top, Math.max(least, x(to) - x(from)), tall);
    },
    label(text, time, top) {
      use("soft");
      context.fillText(text, x(time) + 3, top);
    },
  };
}

function drawStrip(time) {
  const { bar } = pen(strip, 0, video.duration), [from, to] = chosenIn(video);
  bar("track", 0, video.duration, 0, 56);
  if (from < to) bar("chosen", from, to, 0, 56);
  for (const [start, end] of video.changes) bar("change", start, end, 16, 22);
  for (const [start, end] of video.sounds) bar("sound", start, end, 40, 3);
  for (const moment of video.moments) {
    const [top, tall] = { mark: [2, 12], input: [45, 9], pause: [0, 56] }[kindOf(moment)];
    bar(kindOf(moment), moment.time, moment.time, top, tall, 3);
  }
  if (from < to) [from, to].forEach((edge) => bar("accent", edge, edge, 0, 56));
  bar("text", time, time, 0, 56);
}

function dayAround(date) {
  return [0, 1].map((days) => +new Date(date.getFullYear(), date.getMonth(), date.getDate() + days));
}

const sameSeries = () => videos.filter((one) => one.day && one.source === video.source);

function drawDay(wall) {
  const [start, end] = dayAround(wall), { bar, label } = pen(dayStrip, start, end);
  bar("track", start, end, 0, 30);
  for (const one of sameSeries()) {
    if (wallAt(one, 0) > end || wallAt(one, one.duration) < start) continue;
    for (const [from, to, began] of one.stretches) bar("pause", 1000 * began, 1000 * (began + to - from), 25, 5, 1);
    for (const [from, to] of one.changes) bar("change", wallAt(one, from), wallAt(one, to), 8, 15, 1);
    for (const { time, type } of one.moments) if (type === "mark") bar("mark", wallAt(one, time), 0, 0, 6);
  }
  for (let hour = 0; hour < 24; hour += dayStrip.clientWidth < 700 ? 3 : 2) {
    const at = new Date(start).setHours(hour);
    bar("line", at, at, 30, 14, 1);
    label(`${pad(hour)}:00`, at, 42);
  }
  bar("text", wall, wall, 0, 30);
}

function shareAt(event) {
  const { left, width } = event.currentTarget.getBoundingClientRect();
  return Math.min(Math.max((event.clientX - left) / width, 0), 1);
}

dayStrip.addEventListener("click", (event) => {
  const [start, end] = dayAround(wallAt(video, now())), wall = (start + shareAt(event) * (end - start)) / 1000;
  const places = sameSeries().flatMap((one) => one.stretches.map(([from, to, began]) => {
    const into = Math.min(Math.max(wall - began, 0), to - from);
    return { one, time: from + into, distance: Math.abs(began + into - wall) };
  }));
  const nearest = places.reduce((best, place) => (place.distance < best.distance ? place : best));
  show(nearest.one, nearest.time);
});

let draggedFrom = null;
strip.addEventListener("pointerdown", (event) => {
  strip.setPointerCapture(event.pointerId);
  draggedFrom = event.shiftKey ? shareAt(event) * video.duration : null;
  seek(shareAt(event) * video.duration);
});
strip.addEventListener("pointermove", (event) => {
  const time = shareAt(event) * video.duration, preview = byId("preview"), wall = wallAt(video, time);
  if (event.buttons && draggedFrom !== null) {
    const [from, to] = [draggedFrom, time].sort((a, b) => a - b);
    selection = { from: { video, time: from }, to: { video, time: to } };
    showSelection();
  }
  if (event.buttons) seek(time);
  const reach = (4 / strip.clientWidth) * video.duration;
  const near = video.moments.find((moment) => Math.abs(moment.time - time) <= reach);
  preview.hidden = false;
  preview.lastChild.textContent = [inFile(time), wall && clockOf(wall), near?.text.slice(0, 80)].filter(Boolean).join(" · ");
  const left = shareAt(event) * strip.clientWidth - preview.offsetWidth / 2;
  preview.style.left = `${Math.min(Math.max(left, 0), strip.clientWidth - preview.offsetWidth)}px`;
  goTo(scout, time);
});
function drawThumbnail() {
  const width = 232 * devicePixelRatio, height = (width * video.size[1]) / video.size[0];
  const context = Object.assign(thumbnail, { width, height }).getContext("2d");
  context.imageSmoothingQuality = "high";
  context.drawImage(scout, 0, 0, width, height);
}
scout.addEventListener("seeked", drawThumbnail);
// Chromium may report a seek as done while it still holds the frame from before.
scout.requestVideoFrameCallback?.(function onFrame() {
  if (!byId("preview").hidden) drawThumbnail();
  scout.requestVideoFrameCallback(onFrame);
});
strip.addEventListener("pointerleave", () => (byId("preview").hidden = true));

// The clip command

function chosenIn(one) {
  const within = (end, otherwise) => {
    if (!end) return otherwise;
    if (end.video === one) return end.time;
    return videos.indexOf(end.video) < videos.indexOf(one) ? 0 : one.duration;
  };
  return selection.from || selection.to ? [within(selection.from, 0), within(selection.to, one.duration)] : [0, 0];
}

function choose(end) {
  selection[end] = { video, time: Math.max(0, now() - INTO_FRAME) };
  const [from, to] = [selection.from, selection.to].map((one) => one && [videos.indexOf(one.video), one.time]);
  if (from && to && (from[0] - to[0] || from[1] - to[1]) >= 0) delete selection[end === "from" ? "to" : "from"];
  showSelection();
}

function showSelection() {
  // A series is cut by the clock, and with one end open it ends where this segment does.
  const whole = video.day ? { from: { video, time: 0 }, to: { video, time: video.duration } } : {};
  const flags = ["from", "to"].flatMap((name) => {
    const end = selection[name] ?? whole[name];
    return end ? `--${name} ${video.day ? `'${exactly(wallAt(end.video, end.time))}'` : end.time.toFixed(3)}` : [];
  });
  const isChosen = Boolean(selection.from || selection.to);
  byId("command").value = isChosen ? `recorder clip ${video.source} clip.mp4 ${flags.join(" ")}` : "";
  byId("copy").disabled = !isChosen;
  update();
}

function say(text) {
  byId("said").textContent = text;
  clearTimeout(say.timer);
  say.timer = setTimeout(() => (byId("said").textContent = ""), 2000);
}

async function copy(text, done) {
  try {
    await navigator.clipboard.writeText(text);
    say(done);
  } catch {
    say("The browser does not let this page copy");
  }
}

// The lists

function listMoments() {
  const list = document.querySelector("aside ol");
  list.replaceChildren();
  for (const moment of video.moments) {
    moment.button = element("button", "", kindOf(moment));
    moment.button.append(element("span", inFile(moment.time), "at"), element("span", moment.type, "kind"));
    moment.button.append(element("span", moment.text), moment.data ? element("small", moment.data) : "");
    moment.button.onclick = () => seek(moment.time);
    list.appendChild(element("li", "")).append(moment.button);
  }
  byId("moments").hidden = videos.every((one) => !one.moments.length);
}

function listVideos() {
  let heading;
  byId("library").hidden = false;
  for (const one of videos) {
    if (heading !== (one.day ?? "Recordings")) byId("library").append(element("h2", (heading = one.day ?? "Recordings")));
    one.button = element("button", "");
    const marks = one.moments.filter(({ type }) => type === "mark").length;
    const facts = element("small", [inFile(one.duration), marks && `${marks} mark${marks > 1 ? "s" : ""}`].filter(Boolean).join(" · "));
    if (one.verdict) facts.prepend(element("span", one.verdict, one.verdict === "failed" ? "verdict failed" : "verdict"), " · ");
    const picture = Object.assign(new Image(), { src: one.poster, alt: "", loading: "lazy" });
    one.button.append(picture, one.day ? clockOf(wallAt(one, 0)) : one.title, facts);
    one.button.onclick = () => show(one);
    byId("library").append(one.button);
  }
}

// Keys and buttons

const toChange = (direction) => step(direction, (one) => one.steps);
const toMoment = (direction) => step(direction, (one) => one.moments.map(({ time }) => time));
const toVideo = (direction) => show(videos[videos.indexOf(video) + direction] ?? video);
const commands = {
  " ": () => (player.paused ? play() : player.pause()),
  n: () => toChange(1), p: () => toChange(-1), ".": () => toChange(1), ",": () => toChange(-1),
  "]": () => toMoment(1), "[": () => toMoment(-1),
  j: () => toVideo(1), k: () => toVideo(-1),
  arrowright: () => seek(now() + 5), arrowleft: () => seek(now() - 5),
  home: () => seek(0), end: () => seek(video.duration),
  s: () => byId("skip").click(),
  f: () => (document.fullscreenElement ? document.exitFullscreen() : byId("stage").requestFullscreen()),
  i: () => choose("from"), o: () => choose("to"),
  escape: () => { selection = {}; showSelection(); },
  c: () => byId("command").value && copy(byId("command").value, "Copied. Run it in this page's folder."),
  l: () => {
    history.replaceState(null, "", byId("link").href);
    copy(location.href, "The link is copied");
  },
};
for (const [id, key] of Object.entries({ play: " ", player: " ", next: "n", previous: "p", from: "i", to: "o", copy: "c", link: "l" })) {
  byId(id).addEventListener("click", (event) => {
    event.preventDefault();
    commands[key]();
  });
}
document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase(), isOwn = key === " " ? "button, input, select" : "#command, select";
  const hasModifier = (event.ctrlKey || event.altKey || event.metaKey) && !event.getModifierState("AltGraph");
  if (hasModifier || event.target.matches(isOwn) || !Object.hasOwn(commands, key)) return;
  event.preventDefault();
  commands[key]();
});
// After a click with the mouse, the keys are the player's again.
document.addEventListener("click", (event) => event.detail && document.activeElement.matches("button, #skip") && document.activeElement.blur());
byId("speed").onkeyup = (event) => event.key === "Escape" && event.target.blur();
for (const option of byId("speed").options) Object.assign(option, { value: option.text, text: `${option.text}×` });
byId("speed").onchange = () => (player.playbackRate = Number(byId("speed").value));
byId("speed").onpointerdown = () => byId("speed").addEventListener("change", (event) => event.target.blur(), { once: true });
byId("command").onfocus = () => byId("command").select();

function followLink() {
  const link = new URLSearchParams(location.hash.slice(1));
  show(videos.find((one) => one.url === `./${link.get("v")}`) ?? videos[0], Number(link.get("t")) || 0);
}

if (videos.length > 1) listVideos();
followLink();
addEventListener("hashchange", followLink);
addEventListener("resize", update);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", update);
