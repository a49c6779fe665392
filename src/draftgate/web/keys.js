// Keyboard shortcuts. A control with data-key="a" is pressed by that key, or focused if it is a field.

// A key decides only on a page that has been in view this long, with no deciding key pressed
// meanwhile. So a held, bouncing or hammered key never reaches the next action.
const QUIET = 500; // milliseconds
const SWITCH = "draftgate-shortcuts";

const root = document.documentElement;
const sheet = document.querySelector("#shortcuts");
const home = document.querySelector(".brand").href;
const toast = Object.assign(document.createElement("p"), { className: "toast", ariaLive: "polite" });
document.querySelector("main").append(toast);

let quietSince = Infinity;
let settling;

function disturb(time) {
  quietSince = time;
  clearTimeout(settling);
  delete root.dataset.keys;
  if (time < Infinity) settling = setTimeout(() => { root.dataset.keys = "ready"; }, QUIET + 20);
}

function awaitPaint() {
  disturb(Infinity);
  // A hidden page gets no frames, and the second one follows a paint.
  requestAnimationFrame(() => requestAnimationFrame(() => disturb(performance.now())));
}

awaitPaint();
addEventListener("pageshow", ({ persisted }) => persisted && awaitPaint());
document.addEventListener("visibilitychange", awaitPaint);

// A browser may refuse storage. The choice then lasts for this page.
let isOn = true;
try { isOn = localStorage.getItem(SWITCH) !== "off"; } catch {}

function turn(on) {
  isOn = on;
  root.dataset.shortcuts = on ? "on" : "off";
  for (const control of document.querySelectorAll("[data-key]")) {
    control.ariaKeyShortcuts = on ? control.dataset.key : null;
  }
}
turn(isOn);

const isInView = (element) => !element.disabled && element.getClientRects().length > 0;
const controls = () => [...document.querySelectorAll("[data-key]")].filter(isInView);
const isField = (element) =>
  element.matches("textarea, select, input:not([type=checkbox], [type=radio], [type=submit])");
const decides = (control) => control.type === "submit" && control.form?.getAttribute("method") === "post";

function showSheet() {
  const dialog = sheet.content.firstElementChild.cloneNode(true);
  const list = dialog.querySelector("dl");
  for (const control of controls().reverse()) {
    const row = list.lastElementChild.cloneNode(true);
    row.querySelector("dt").textContent = nameOf(control);
    row.querySelector("kbd").textContent = control.dataset.key;
    list.prepend(row);
  }
  const box = Object.assign(dialog.querySelector("input"), { checked: isOn });
  box.addEventListener("change", () => {
    turn(box.checked);
    try { localStorage.setItem(SWITCH, root.dataset.shortcuts); } catch {}
  });
  dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
  dialog.addEventListener("close", () => { dialog.remove(); awaitPaint(); });
  document.body.append(dialog);
  dialog.showModal();
}

function nameOf(control) {
  const named = (control.labels?.[0] ?? control).cloneNode(true);
  named.querySelectorAll("kbd").forEach((hint) => hint.remove());
  return control.dataset.label ?? control.ariaLabel ?? named.textContent.trim();
}

const currentRow = () => document.activeElement.closest("[data-row]");

function move(step) {
  const rows = [...document.querySelectorAll("[data-row]")].filter(isInView);
  const next = rows[rows.indexOf(currentRow()) + step] ?? currentRow() ?? rows[0];
  next?.querySelector("a").focus();
}

function press(control, event) {
  if (isField(control)) return control.focus();
  if (decides(control)) {
    // By the event's own time: one that queued up while the page loaded was not aimed at it.
    const isConsidered = !event.repeat && event.timeStamp - quietSince >= QUIET;
    if (quietSince < Infinity) disturb(performance.now());
    toast.textContent = isConsidered ? "" : sheet.dataset.tooSoon;
    if (!isConsidered) return;
  }
  if (!event.repeat) control.click();
}

const ROWS = {
  j: () => move(1),
  k: () => move(-1),
  o: () => currentRow()?.querySelector("a").click(),
  x: () => currentRow()?.querySelector("input")?.click(),
};

function commandFor(event) {
  const key = event.key;
  const control = controls().find((one) => one.dataset.key === key);
  if (control) return () => press(control, event);
  if (event.repeat && key !== "j" && key !== "k") return null;
  if (key === "?") return showSheet;
  if (key === "u") return () => location.assign(home);
  if (/^[1-4]$/.test(key)) return () => document.querySelector(`[data-go="${key}"]`)?.click();
  return Object.hasOwn(ROWS, key) ? ROWS[key] : null;
}

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  // Enter, held on a link or a button, would go on to press whatever has the focus next.
  if (key === "Enter" && event.repeat && !target.matches("textarea")) return event.preventDefault();
  if (event.defaultPrevented || event.isComposing || document.querySelector("dialog[open]")) return;
  if (isField(target)) {
    if (key === "Escape") target.blur();
    return;
  }
  if (!isOn || event.ctrlKey || event.metaKey || event.altKey) return;
  const command = commandFor(event);
  if (!command) return;
  event.preventDefault();
  command();
});

toast.addEventListener("animationend", () => { toast.textContent = ""; });

const opener = document.querySelector("#show-shortcuts");
opener.parentElement.hidden = false;
opener.addEventListener("click", showSheet);
