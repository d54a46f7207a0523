// A test's report beside its picture: the error, its place, the traceback and the captured output.
import { breakable, byId, element, on } from "./dom.js";
import { playback } from "./player.js";
import { releaseStills, still } from "./stills.js";

export const OUTCOMES = {
  failed: "failed", error: "error", flaky: "passed on a rerun", xpassed: "unexpectedly passed",
  xfailed: "expected to fail", passed: "passed", skipped: "skipped",
};
const PHASES = { collect: "Error while collecting", setup: "Error in set-up", call: "Failed", teardown: "Error in teardown", crash: "The worker crashed" };

const lastMark = (video, label) => video.reel.moments.findLast(({ type, text }) => type === "mark" && (!label || text === label));

// A test opens at its failure. One that crashed has no such mark.
export function openingTime(video) {
  if (video.test?.failures.length) return lastMark(video, "failure")?.time ?? video.crashedAt ?? 0;
  return video.test ? (lastMark(video)?.time ?? 0) : 0;
}

function block(title, text, open) {
  // pytest begins the failing line with ">", and the error's lines with "E".
  const lines = text.split(/^([>E] .*)$/m).map((part, number) => (number % 2 ? element("b", {}, part) : part));
  return element("details", { open }, element("summary", {}, title), element("pre", {}, ...lines));
}

function failureReport({ when, message, place, traceback, output }, number, all) {
  const isLast = number === all.length - 1;
  return [
    element("h2", {}, `${PHASES[when]}${all.length > 1 ? ` (${number + 1} of ${all.length})` : ""}`),
    element("pre", { className: "message" }, message),
    element("div", { className: "place" }, ...breakable(place)),
    traceback && block("Traceback", traceback, isLast),
    ...output.map(([title, text]) => block(title, text, isLast)),
  ];
}

function showAttempts() {
  const { video } = playback, [failure, success] = ["failure", "passed"].map((label) => lastMark(video, label));
  if (video.test?.outcome !== "flaky" || !failure) return;
  const ends = [still(video, failure.time, "The attempt that failed"), still(video, success?.time ?? video.duration, "The attempt that passed")];
  byId("report").prepend(element("div", { className: "pair" }, ...ends));
}

on("video", () => {
  const { test, url } = playback.video, report = byId("report");
  releaseStills(report);
  report.hidden = byId("outcome").hidden = !test;
  if (!test) return;
  Object.assign(byId("outcome"), { textContent: OUTCOMES[test.outcome], className: `badge ${test.outcome}` });
  const reason = test.reason && `${OUTCOMES[test.outcome]}: ${test.reason}`;
  const notes = [reason, ...(url ? test.notes : [])].filter(Boolean).map((text) => element("p", { className: "note" }, `${text[0].toUpperCase()}${text.slice(1)}.`));
  report.replaceChildren(...[...notes, ...test.failures.flatMap(failureReport)].filter(Boolean));
  byId("details").scrollTop = 0;
});
on("loaded", showAttempts);
