// Pictures of single moments. Each is the video itself, paused, so the page need not hold them.
import { element } from "./dom.js";
import { goTo, onEachFrame, pause, show, urlOf } from "./player.js";

export function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// Rings the place of a click, and draws the way of a drag.
function pointerMarker([width, height], [x, y], end) {
  const way = end ? [svg("line", { x1: x, y1: y, x2: end[0], y2: end[1] }), svg("circle", { cx: end[0], cy: end[1], r: width / 200 })] : [];
  return svg("svg", { viewBox: `0 0 ${width} ${height}` }, svg("circle", { cx: x, cy: y, r: width / 45 }), ...way);
}

// A click on the picture shows that moment in the player.
export function still(video, time, caption, position, end) {
  const media = element("video", { src: urlOf(video), muted: true, preload: "auto", playsInline: true });
  media.addEventListener("loadeddata", () => goTo(media, video, Math.min(time, video.duration - 0.01)), { once: true });
  onEachFrame(media);
  const button = element("button", { className: "still", ariaLabel: `Show in the player: ${caption}` }, media, position && pointerMarker(video.size, position, end));
  button.style.aspectRatio = video.size.join(" / ");
  button.onclick = () => {
    pause();
    show(video, time);
  };
  return element("figure", {}, element("figcaption", {}, caption), button);
}

// Browsers allow only so many videos at once, and free one at once only if it is emptied.
export function releaseStills(container) {
  for (const media of container.querySelectorAll("video")) {
    media.removeAttribute("src");
    media.load();
  }
}
