// Keeps a list up to date without moving it. Rows that have left are struck out where they stand,
// and new ones wait behind a button. Asking does not prolong the session, whose end is fixed.

const EVERY = 5_000; // milliseconds
const EVERY_WHILE_HIDDEN = 30_000;
const SHARE = 20; // a list that is slow to make is asked for that much less often

const lists = document.querySelector("#lists");
const [button, lapsed, away] = document.querySelector("#news").children;
let latest;
let timer;
let isAsking = false;

const rowsOf = (root) => [...root.querySelectorAll("[data-row]")];
const placeOf = (row) => `${row.closest("section").id} ${row.dataset.row}`;
const byPlace = (root) => new Map(rowsOf(root).map((row) => [placeOf(row), row]));
const chosen = () => new Set(new FormData(lists).getAll("id"));

function show() {
  const selection = chosen();
  const focused = document.activeElement;
  const had = rowsOf(lists);
  const row = focused.closest("[data-row]");
  const onwards = row ? had.slice(had.indexOf(row)).map(placeOf) : [];
  const losesFocus = focused === button || lists.contains(focused);
  const fresh = byPlace(latest);
  const pushedOn = had
    .filter((one) => selection.has(one.dataset.row) && !fresh.has(placeOf(one)) && !hasLeft(one))
    .map((one) => [one.closest("section").id, one]);
  lists.replaceChildren(...document.importNode(latest, true).children);
  for (const [section, one] of pushedOn) lists.querySelector(`#${section} .rows`)?.append(one);
  for (const box of lists.querySelectorAll("input[name=id]")) box.checked = selection.has(box.value);
  if (losesFocus) {
    // The row that had the focus or, if it has left, the next one that stayed.
    const now = byPlace(lists);
    const target = now.get(onwards.find((place) => now.has(place))) ?? rowsOf(lists)[0];
    (target?.querySelector(focused.matches("input") ? "input, a" : "a") ?? document.querySelector("[data-go]")).focus();
  }
  button.hidden = true;
}

// A row can also be missing because newer ones have pushed it on to the next page.
function hasLeft(row) {
  const section = latest.querySelector(`#${row.closest("section").id}`);
  if (!section?.hasAttribute("data-more")) return true;
  return rowsOf(section).some((one) => one.dataset.row < row.dataset.row);
}

function compare() {
  const [shown, fresh] = [byPlace(lists), byPlace(latest)];
  let isChanged = false;
  for (const [place, row] of shown) {
    const twin = fresh.get(place);
    const isGone = !twin && hasLeft(row);
    const when = row.querySelector(".when");
    row.classList.toggle("gone", isGone);
    if (isGone) when.textContent = lists.dataset.gone;
    if (twin) when.textContent = twin.querySelector(".when").textContent;
    isChanged ||= !twin || twin.querySelector(".meta").textContent !== row.querySelector(".meta").textContent;
  }
  const count = [...fresh.keys()].filter((place) => !shown.has(place)).length;
  if (!count && !isChanged) {
    if (document.activeElement !== button) button.hidden = true;
  } else if (!shown.size || (document.hidden && !chosen().size && !lists.contains(document.activeElement))) {
    show();
  } else {
    const words = count ? button.dataset.new.replace("#", count) : button.dataset.changed;
    if (button.textContent !== words) button.textContent = words; // or it is read out again
    button.hidden = false;
  }
}

async function ask() {
  if (isAsking || !lapsed.hidden) return;
  isAsking = true;
  clearTimeout(timer);
  const began = performance.now();
  try {
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(30_000) });
    if (answer.status === 401) {
      button.hidden = away.hidden = true;
      lapsed.hidden = false;
      return;
    }
    if (!answer.ok) throw new Error(answer.statusText);
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    latest = page.querySelector("#lists");
    document.title = page.title;
    for (const count of page.querySelectorAll(".count")) {
      document.getElementById(count.id).textContent = count.textContent;
    }
    compare();
    away.hidden = true;
  } catch {
    away.hidden = !button.hidden;
  } finally {
    isAsking = false;
  }
  const usual = document.hidden ? EVERY_WHILE_HIDDEN : EVERY;
  timer = setTimeout(ask, Math.min(Math.max(usual, SHARE * (performance.now() - began)), 60_000));
}

if ("live" in lists.dataset) {
  button.addEventListener("click", show);
  document.addEventListener("visibilitychange", () => document.hidden || ask());
  timer = setTimeout(ask, EVERY);
}
