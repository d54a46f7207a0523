// Searches the text that was on the screen, if the page was made with it, and outlines the hits.
import { List, byId, counted, element, on } from "./dom.js";
import { INTO_FRAME, videos } from "./footage.js";
import { now, pause, playback, show } from "./player.js";
import { svg } from "./stills.js";
import { clockOf, dayName, inFile } from "./time.js";

const MOST_HITS = 200, FLICKER = 0.3;
const LOOK_ALIKES = { "|": "l", 1: "l", i: "l", 0: "o", 5: "s" };
const hitList = new List(byId("search").querySelector("ol"));
let hits = new Map(); // for each video, the lines that match
let outlined = "";

// Leaves out case, spacing, accents and punctuation, and makes look-alikes equal.
const folded = (text) => text.normalize("NFKD").toLowerCase().replace(/[|1i05]/g, (one) => LOOK_ALIKES[one]).replace(/[^\p{L}\p{N}]/gu, "");

function linesOf(video) {
  video.foldedLines ??= (video.lines ?? []).map(([text, start, end, ...box]) => ({ video, text, start, end, box, key: folded(text) }));
  return video.foldedLines;
}

// A line is read anew whenever a part of it changes, and in each segment. Only its first time is listed.
function firstTimes(lines) {
  const shownUntil = new Map();
  return lines.filter(({ video, start, end, box: [x, y] }) => {
    const place = `${video.reel.title} ${x >> 3} ${y >> 3}`, isNew = !(video.reel.at(video, start) <= shownUntil.get(place) + FLICKER);
    shownUntil.set(place, video.reel.at(video, end));
    return isNew;
  });
}

function hitItem({ video, start, text }) {
  const { reel } = video, at = reel.at(video, start), button = element(
    "button", {},
    element("span", { className: "at" }, reel.byClock ? `${dayName(at)} ${clockOf(at)}` : inFile(start)),
    element("span", {}, text, reel.videos.length < videos.length && element("small", { className: "soft" }, ` in ${reel.title}`)),
  );
  button.onclick = () => {
    pause();
    show(video, start);
    hitList.setCurrent(button);
  };
  return element("li", {}, button);
}

function outlineHits() {
  const { video } = playback, time = now() + INTO_FRAME;
  const boxes = (hits.get(video) ?? []).filter(({ start, end }) => start <= time && time < end).map(({ box }) => box);
  if (outlined === (outlined = `${video.size} ${boxes}`)) return;
  if (video.size) byId("outlines").setAttribute("viewBox", `0 0 ${video.size.join(" ")}`);
  byId("outlines").replaceChildren(...boxes.map(([x, y, width, height]) => svg("rect", { x: x - 6, y: y - 5, width: width + 12, height: height + 10, rx: 3 })));
}

function searchText() {
  const sought = folded(byId("sought").value);
  hits = new Map(videos.map((video) => [video, sought ? linesOf(video).filter(({ key }) => key.includes(sought)) : []]));
  const listed = firstTimes([...hits.values()].flat());
  byId("found").textContent = sought && counted(listed.length, "hit") + (listed.length > MOST_HITS ? `; the last ${MOST_HITS} are listed` : "");
  hitList.fill(listed.slice(-MOST_HITS).map(hitItem));
  outlineHits();
}

if (videos.some((video) => video.lines)) {
  byId("search").hidden = byId("details").hidden = false;
  byId("sought").oninput = searchText;
  byId("sought").onkeydown = ({ key }) => {
    if (key !== "Enter") return;
    const buttons = hitList.buttons();
    buttons[(buttons.findIndex((button) => button.ariaCurrent) + 1) % buttons.length]?.click();
  };
  on("time", outlineHits);
}
