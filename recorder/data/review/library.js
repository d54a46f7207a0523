// The list of all that the page holds: tests, single recordings, and the days of each series.
import { List, breakable, byId, counted, element, on } from "./dom.js";
import { countBefore, reels, totals } from "./footage.js";
import { playback, position, show } from "./player.js";
import { OUTCOMES, openingTime } from "./report.js";
import { dayName, inFile, lengthInWords, onDay } from "./time.js";
import { setView } from "./timeline.js";

const library = new List(byId("library").querySelector("ol"));
const chosenOutcomes = new Set();
let currentRow = null;

function videoRow(reel) {
  const [video] = reel.videos, { test, poster, title } = video, marks = reel.lanes.mark.length;
  const [file, name] = test && title.includes("::") ? title.split(/::(.*)/s) : [null, title];
  const gist = test?.failures.at(-1)?.message.split("\n")[0] ?? test?.reason;
  const facts = video.problem ? "damaged" : [inFile(video.duration), marks && counted(marks, "mark")].filter(Boolean).join(" · ");
  const parts = test
    ? [element("span", {}, ...breakable(name)), element("small", { className: "gist" }, element("span", { className: "outcome" }, OUTCOMES[test.outcome]), file && ` · ${file}`), gist && element("small", { className: "gist", title: gist }, gist)]
    : [poster && element("img", { src: poster, alt: "", loading: "lazy" }), element("span", {}, ...breakable(name)), element("small", {}, facts)];
  return { reel, title, test, parts, open: () => show(video, openingTime(video)) };
}

// Yields a row for each day that has footage, the newest first.
function* dayRows(reel) {
  const { recorded, mark } = reel.lanes, before = (lane, at) => countBefore(lane, ([start]) => start < at);
  for (let end = reel.end; end > reel.start;) {
    const from = onDay(recorded[before(recorded, end) - 1][1] < end ? recorded[before(recorded, end) - 1][1] - 0.001 : end - 0.001), to = onDay(from, 1);
    const spans = recorded.slice(Math.max(0, before(recorded, from) - 1), before(recorded, to)).filter(([, last]) => last > from);
    const seconds = spans.reduce((sum, [first, last]) => sum + Math.min(last, to) - Math.max(first, from), 0), marks = before(mark, to) - before(mark, from);
    const parts = [element("span", {}, dayName(from)), element("small", {}, [lengthInWords(seconds), marks && counted(marks, "mark")].filter(Boolean).join(" · "))];
    const { video, time } = reel.placeOf(Math.max(from, spans[0]?.[0] ?? from));
    const open = () => {
      show(video, time);
      setView(from, to - from);
    };
    yield { reel, title: `${reel.title} ${dayName(from)}`, parts, from, to, open };
    end = from;
  }
}

export const rows = reels.flatMap((reel) => (reel.videos[0].series && reel.byClock ? [...dayRows(reel)] : [videoRow(reel)]));
for (const row of rows) row.button = element("button", { className: row.test?.outcome ?? "", onclick: row.open }, ...row.parts);

function listRows() {
  const words = byId("filter").value.toLowerCase().split(/\s+/), items = [];
  const matches = ({ title, test }) => words.every((word) => title.toLowerCase().includes(word)) && (!chosenOutcomes.size || chosenOutcomes.has(test.outcome));
  let heading = null;
  for (const row of rows.filter(matches)) {
    const wanted = row.to ? row.reel.title : "Recordings";
    if (!row.test && wanted !== heading) items.push(element("li", {}, element("h2", {}, (heading = wanted))));
    items.push(element("li", {}, row.button));
  }
  library.fill(items);
  library.setCurrent(currentRow?.button);
  const unkept = (totals?.passed ?? 0) - rows.filter(({ test }) => test?.outcome === "passed").length;
  const showsPassed = unkept && (!chosenOutcomes.size || chosenOutcomes.has("passed"));
  byId("unlisted").textContent = [!items.length && "Nothing matches.", showsPassed && `Not listed: ${unkept} that passed and kept no video.`].filter(Boolean).join(" ");
}

// Goes to the row above or below, among those that the filter shows.
export function stepToRow(direction) {
  const shown = rows.filter((row) => row.button.isConnected);
  shown[shown.indexOf(currentRow) + direction]?.open();
}

for (const [outcome, count] of Object.entries(totals ?? {})) {
  const button = element("button", { className: outcome }, outcome === "error" ? counted(count, "error") : `${count} ${OUTCOMES[outcome]}`);
  button.setAttribute("aria-pressed", false);
  button.onclick = () => {
    if (!chosenOutcomes.delete(outcome)) chosenOutcomes.add(outcome);
    button.setAttribute("aria-pressed", chosenOutcomes.has(outcome));
    listRows();
  };
  byId("totals").append(button);
}
byId("summary").textContent = [...byId("totals").children].map((button) => button.textContent).join(" · ");
byId("summary").onclick = () => byId("library").scrollIntoView();
byId("filter").oninput = listRows;
byId("filter").addEventListener("keydown", (event) => event.key === "Enter" && rows.find((row) => row.button.isConnected)?.open());
byId("filters").hidden = !totals && reels.length < 8;
byId("library").hidden = !totals && rows.length < 2;
document.body.classList.toggle("is-test-run", Boolean(totals));
listRows();

on("time", () => {
  const at = position(), holds = (row) => row.reel === playback.video.reel && (!row.to || (row.from <= at && at < row.to));
  if (currentRow && holds(currentRow)) return;
  currentRow = rows.find(holds);
  library.setCurrent(currentRow?.button);
});
