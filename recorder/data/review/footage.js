// What is known of the videos. A reel is what one timeline shows: one video, or a series of segments.
// A position on a reel is called `at`. It is a Unix time if the reel goes by the clock, and
// otherwise seconds in its video. A `time` is always seconds in one video.
import { byId } from "./dom.js";
import { HOUR, MINUTE, lengthInWords } from "./time.js";

export const { videos, totals } = JSON.parse(byId("data").textContent);
export const INTO_FRAME = 0.002; // A seek to a frame's very start may show the one before.
export const SHORTEST_GAP = 1.1; // The clocks of neighbouring segments may differ by less.

// Returns how many of the sorted items come before the first for which `isBefore` is false.
export function countBefore(items, isBefore) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    [low, high] = isBefore(items[middle]) ? [middle + 1, high] : [low, middle];
  }
  return low;
}

export function wallAt(video, time) {
  const stretch = video.stretches[Math.max(0, countBefore(video.stretches, ([start]) => start <= time) - 1)];
  return stretch ? stretch[2] + time - stretch[0] : null;
}

// Sorts intervals, and joins those that are at most `gap` apart.
function merged(intervals, gap = 0) {
  const result = [];
  for (const [from, to] of intervals.sort((a, b) => a[0] - b[0])) {
    const last = result.at(-1);
    if (last && from <= last[1] + gap) last[1] = Math.max(last[1], to);
    else result.push([from, to]);
  }
  return result;
}

function pausesIn(video) {
  return video.stretches.slice(1).map(([time, , wall], number) => {
    const [start, end, began] = video.stretches[number], length = wall - (began + end - start);
    return { time, type: "pause", name: "pause", text: length < 0 ? "the clock went back" : `${lengthInWords(length)} left out` };
  });
}

function kindOf(moment, video) {
  if (moment.type === "mark") return video.test && moment.text === "failure" ? "failure" : "mark";
  return moment.type === "pause" ? "pause" : "input";
}

class Reel {
  constructor(members) {
    const [first] = members, span = wallAt(first, first.duration) - wallAt(first, 0);
    this.videos = members;
    this.title = first.series ?? first.title;
    this.byClock = members.every((video) => video.stretches.length) && Boolean(first.series || span >= HOUR);
    members.forEach((video, number) => Object.assign(video, { reel: this, number }));

    this.pieces = members.flatMap((video) => (this.byClock ? video.stretches : [[0, video.duration, 0]])
      .map(([time, end, from]) => ({ video, time, from, to: from + end - time }))).sort((a, b) => a.from - b.from);
    this.moments = members.flatMap((video) => [...video.moments, ...(this.byClock ? [] : pausesIn(video))].map((moment) => {
      // A crash may come before a mark's own frame is in the file.
      const time = Math.max(0, Math.min(moment.time, video.duration - 2 * INTO_FRAME));
      return { ...moment, video, time, at: this.at(video, time), kind: kindOf(moment, video) };
    })).sort((a, b) => a.at - b.at);

    const intervals = (name) => merged(members.flatMap((video) => video[name].map((ends) => ends.map((time) => this.at(video, time)))));
    const spans = (pieces) => merged(pieces.map(({ from, to }) => [from, to]), SHORTEST_GAP);
    const points = (kind) => this.moments.filter((moment) => moment.kind === kind).map(({ at }) => [at, at]);
    // Each lane is a sorted list of intervals that do not overlap.
    this.lanes = {
      recorded: spans(this.pieces),
      fault: spans(this.pieces.filter(({ video }) => video.series && video.condition === "unreadable")),
      change: intervals("changes"),
      audio: intervals("audio"),
      ...Object.fromEntries(["input", "mark", "pause", "failure"].map((kind) => [kind, points(kind)])),
    };
    [this.start, this.end] = [this.lanes.recorded[0][0], this.lanes.recorded.at(-1)[1]];
    this.steps = [...new Set(this.lanes.change.flat())];
    const { recorded, change, audio } = this.lanes;
    this.busy = merged([...recorded.map(([from]) => [from, from]), ...change, ...audio, ...this.moments.map(({ at }) => [at, at])]);
  }

  at(video, time) {
    return this.byClock ? wallAt(video, time) : time;
  }

  // Returns the video and the time that show `at`, or else the nearest footage and its distance.
  placeOf(at) {
    const after = countBefore(this.pieces, ({ from }) => from <= at + INTO_FRAME / 2);
    const places = this.pieces.slice(Math.max(0, after - 1), after + 1).map(({ video, time, from, to }) => {
      const into = Math.max(0, Math.min(at - from, to - from - 2 * INTO_FRAME));
      return { video, time: time + into, distance: Math.abs(from + into - at) };
    });
    return places.reduce((best, place) => (place.distance < best.distance ? place : best));
  }
}

// Notes on the timeline that a video has turned out not to play.
export function addFault(video) {
  const { lanes } = video.reel;
  lanes.fault = merged([...lanes.fault, [0, video.duration].map((time) => video.reel.at(video, time))]);
}

function makeReels() {
  const members = new Map();
  videos.forEach((video, number) => {
    for (const name of ["stretches", "changes", "audio", "moments"]) video[name] ??= [];
    video.origin ??= 0;
    if (video.series && !video.duration) { // It cannot be read, so only its name says where it belongs.
      const next = videos[number + 1], room = next?.source === video.source ? next.stamp - video.stamp : MINUTE;
      video.duration = Math.min(room, 10 * MINUTE);
      video.stretches = [[0, video.duration, video.stamp]];
    }
    video.duration ??= 0;
    const key = video.series ? video.source : video;
    if (!members.has(key)) members.set(key, []);
    members.get(key).push(video);
  });
  return [...members.values()].map((group) => new Reel(group));
}

export const reels = makeReels();
