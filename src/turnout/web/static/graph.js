
// Moving about a graph or a grid: zoom, dragging, finding a task, and the arrow keys.

const [SMALLEST_AT_FIRST, LARGEST_AT_FIRST, ZOOM_STEP] = [0.6, 1.2, 1.25];
let zoom = 1;

function sizeOfDrawing() {
  const { width, height } = one(".viewport svg").viewBox.baseVal;
  one(".viewport").style.setProperty("--width", `${width}px`);
  one(".viewport").style.setProperty("--height", `${height}px`);
  return { width, height };
}

function zoomThatFits() {
  const [{ offsetWidth, offsetHeight }, { width, height }] = [one(".viewport"), sizeOfDrawing()];
  return Math.min((offsetWidth - 4) / width, (offsetHeight - 4) / height, LARGEST_AT_FIRST);
}

// The point at x and y of the viewport stays where it is.
function setZoom(wanted, x = one(".viewport").clientWidth / 2, y = one(".viewport").clientHeight / 2) {
  const viewport = one(".viewport");
  const factor = Math.min(Math.max(wanted, 0.01), 3) / zoom;
  const [left, top] = [(viewport.scrollLeft + x) * factor - x, (viewport.scrollTop + y) * factor - y];
  viewport.style.setProperty("--zoom", (zoom *= factor));
  viewport.scrollTo(left, top);
}

commands.fit = () => setZoom(zoomThatFits());
commands["zoom-in"] = () => setZoom(zoom * ZOOM_STEP);
commands["zoom-out"] = () => setZoom(zoom / ZOOM_STEP);

afterPatch.push((wasAskedFor) => {
  if (!one(".viewport")) return;
  sizeOfDrawing();
  if (wasAskedFor) one(".box.selected")?.scrollIntoView({ block: "nearest", inline: "nearest" });
});

document.addEventListener("DOMContentLoaded", () => {
  const viewport = one(".viewport");
  if (!viewport) return;
  // What would be too small to read is shown in part.
  setZoom(zoomThatFits() < SMALLEST_AT_FIRST ? 0.9 : zoomThatFits());
  const first = one(".box.selected") ?? one(".box.failed") ?? one(".box.running") ?? one(".box");
  first?.scrollIntoView({ block: "center", inline: "center" });

  viewport.addEventListener("pointermove", (event) => {
    if (event.buttons === 1 && event.pointerType === "mouse") viewport.scrollBy(-event.movementX, -event.movementY);
  });
  const zoomAtPointer = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const { left, top } = viewport.getBoundingClientRect();
    setZoom(zoom * Math.exp(-event.deltaY / 300), event.clientX - left, event.clientY - top);
  };
  viewport.addEventListener("wheel", zoomAtPointer, { passive: false });
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && "finds" in event.target.dataset) {
    const address = new URL(location.href);
    address.searchParams.set("find", event.target.value);
    event.target.blur();
    return show(address, "pushState");
  }
  const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  const stops = way ? [...document.querySelectorAll("a.box, .grid td a")] : [];
  if (!stops.length || event.altKey || event.metaKey || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  const from = stops.includes(event.target) ? event.target : one(".box.selected");
  (from ? nearest(from, stops, way) : stops[0])?.focus();
});

function nearest(from, stops, [right, down]) {
  const origin = from.getBoundingClientRect();
  let [best, least] = [null, Infinity];
  for (const stop of stops) {
    const { x, y } = stop.getBoundingClientRect();
    const ahead = (x - origin.x) * right + (y - origin.y) * down;
    const distance = ahead + 3 * Math.abs((x - origin.x) * down + (y - origin.y) * right);
    if (ahead > 4 && distance < least) [best, least] = [stop, distance];
  }
  return best;
}

// The bars of a run that is going grow while no state changes, and so while the server sends no word.
const GROWTH_MS = 5000;
setInterval(() => document.hidden || (one("[data-grows]") && catchUp()), GROWTH_MS);
