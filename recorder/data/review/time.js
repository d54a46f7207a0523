// Times in words, and words as times. A `wall` is a Unix time, and is shown in the browser's zone.

export const MINUTE = 60, HOUR = 3600, DAY = 86400;
const WEEKDAYS = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

const pad = (number, digits = 2) => String(number).padStart(digits, "0");
const dateAt = (wall) => new Date(Math.round(1000 * wall));

export function inFile(seconds) {
  const tenths = Math.floor(seconds * 10 + 0.05), minutes = Math.floor(tenths / 600);
  const head = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${pad(minutes % 60)}`;
  return `${head}:${pad(Math.floor(tenths / 10) % 60)}.${tenths % 10}`;
}

export function lengthInWords(seconds) {
  if (seconds < 0.9995) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < MINUTE) return `${+seconds.toFixed(1)} s`;
  const [large, small, ...names] = seconds < HOUR ? [MINUTE, 1, "min", "s"] : seconds < 2 * DAY ? [HOUR, MINUTE, "h", "min"] : [DAY, HOUR, "days", "h"];
  const count = Math.round(seconds / small), rest = count % (large / small);
  return `${Math.floor((count * small) / large)} ${names[0]}${rest ? ` ${rest} ${names[1]}` : ""}`;
}

export function clockOf(wall, withTenths = false) {
  const date = dateAt(wall), clock = [date.getHours(), date.getMinutes(), date.getSeconds()].map((n) => pad(n)).join(":");
  return withTenths ? `${clock}.${Math.floor(date.getMilliseconds() / 100)}` : clock;
}

export function dayName(wall, withYear = false) {
  const date = dateAt(wall);
  return `${WEEKDAYS[date.getDay()].slice(0, 3)} ${date.getDate()} ${MONTHS[date.getMonth()]}${withYear ? ` ${date.getFullYear()}` : ""}`;
}

export function isoDay(wall) {
  const date = dateAt(wall);
  return `${date.getFullYear()}-${pad(date.getMonth() + 1)}-${pad(date.getDate())}`;
}

// In the form that `recorder clip` takes.
export function exactly(wall) {
  const date = dateAt(wall), east = -date.getTimezoneOffset(), minutes = Math.abs(east);
  const zone = `${east < 0 ? "-" : "+"}${pad(Math.floor(minutes / 60))}:${pad(minutes % 60)}`;
  return `${isoDay(wall)} ${clockOf(wall)}.${pad(date.getMilliseconds(), 3)}${zone}`;
}

// Returns when the clock shows `seconds` past midnight, that many `days` after the day of `wall`.
// A day does not always have 24 hours, so this cannot be done by adding.
export function onDay(wall, days = 0, seconds = 0) {
  const date = dateAt(wall);
  return new Date(date.getFullYear(), date.getMonth(), date.getDate() + days, 0, 0, 0, 1000 * seconds) / 1000;
}

export const secondsOfDay = (wall) => clockOf(wall).split(":").reduce((sum, part) => 60 * sum + Number(part), 0);

function readDay(words, shown, newest) {
  if (!words) return shown;
  if (words === "today" || words === "yesterday") return onDay(Date.now() / 1000, words === "today" ? 0 : -1);
  const weekday = WEEKDAYS.findIndex((name) => words.length > 2 && name.toLowerCase().startsWith(words.replace(/^last /, "")));
  if (weekday >= 0) return onDay(newest, -((dateAt(newest).getDay() - weekday + 7) % 7));
  const iso = /^(\d{4})-(\d\d?)-(\d\d?)$/.exec(words), named = /^(?:[a-z]+ )?(\d\d?) ([a-z]{3})[a-z]*(?: (\d{4}))?$/.exec(words);
  const [year, month, day] = iso ? [+iso[1], iso[2] - 1, +iso[3]]
    : named ? [Number(named[3] ?? dateAt(shown).getFullYear()), MONTHS.findIndex((name) => name.toLowerCase() === named[2]), +named[1]] : [];
  const date = new Date(year, month, day);
  return date.getMonth() === month ? date / 1000 : null;
}

// Reads "14:02", "2pm", "Tue 14:02", "4 Mar" or "2026-03-04 14:02:30". Returns null if it cannot.
// A bare time is on the day that is `shown`, and a weekday is the last one up to the `newest` footage.
export function readMoment(text, shown, newest) {
  const words = text.trim().toLowerCase().replace(/,/g, " ").replace(/\s+/g, " ");
  const clock = /(?:^| |t)(\d\d?)(?:[:.](\d\d)(?::(\d\d(?:\.\d+)?))?(?: ?([ap])m)?| ?([ap])m)$/.exec(words);
  const day = words ? readDay(words.slice(0, clock?.index), shown, newest) : null;
  if (day === null || !clock) return day && onDay(day);
  const [hour, minute, second] = clock.slice(1, 4).map((part) => Number(part ?? 0)), half = clock[4] ?? clock[5];
  if (hour > (half ? 12 : 23) || minute > 59 || second >= 60) return null;
  return onDay(day, 0, (half ? (hour % 12) + (half === "p" ? 12 : 0) : hour) * HOUR + minute * MINUTE + second);
}
