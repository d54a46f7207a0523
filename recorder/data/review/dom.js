// Small helpers for the page. Users' text reaches it only as text nodes.

export const byId = (id) => document.getElementById(id);

const news = new EventTarget();
// The events are "video" (another one is in the player), "loaded" (it shows), "fault", "time" and "selection".
export const on = (name, listener) => news.addEventListener(name, () => listener());
export const emit = (name) => news.dispatchEvent(new Event(name));

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

// Lets a long name wrap after its separators, and not in the middle of a word.
export const breakable = (name) => name.split(/(?<=[/_.,=-]|::)|(?=\[)/).flatMap((part) => [part, element("wbr")]);

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

// Writing a text that is there already would still cost a layout, in each frame of playback.
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

let sayTimer;
export function say(text) {
  byId("said").textContent = text;
  clearTimeout(sayTimer);
  sayTimer = setTimeout(() => (byId("said").textContent = ""), 4000);
}

export async function copy(text, done) {
  try {
    await navigator.clipboard.writeText(text);
    say(done);
  } catch {
    say("The browser does not let this page copy");
  }
}

// Scrolls an item into view within its own panel. The page itself never moves away from the video.
function reveal(item) {
  const panel = item.offsetParent;
  if (!panel || panel.scrollHeight <= panel.clientHeight || panel === document.body) return;
  const overhang = item.offsetTop + item.offsetHeight - panel.clientHeight;
  panel.scrollTop = Math.min(item.offsetTop, Math.max(panel.scrollTop, overhang));
}

// A list is one stop for Tab, which is at its current button. The arrows move within it.
export class List {
  constructor(container) {
    this.container = container;
    container.addEventListener("keydown", (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key], buttons = this.buttons();
      if (!step || !buttons.includes(event.target)) return;
      event.preventDefault();
      buttons[buttons.indexOf(event.target) + step]?.focus();
    });
  }

  buttons() {
    return [...this.container.querySelectorAll("li > button")];
  }

  fill(items) {
    const hadFocus = this.container.contains(document.activeElement);
    this.container.replaceChildren(...items);
    this.buttons().forEach((button, number) => (button.tabIndex = number ? -1 : 0));
    if (hadFocus) this.buttons()[0]?.focus({ preventScroll: true });
  }

  setCurrent(button, scrolls = true) {
    this.container.querySelector("[aria-current]")?.removeAttribute("aria-current");
    if (!button?.isConnected) return;
    this.container.querySelector("li > [tabindex='0']").tabIndex = -1;
    button.tabIndex = 0;
    button.setAttribute("aria-current", true);
    if (this.container.contains(document.activeElement)) button.focus({ preventScroll: true });
    if (scrolls) reveal(button.parentElement);
  }
}
