// Keeps an action's page current, without moving the reader or touching their note.

const article = document.querySelector(".action");
const { page, after } = article.dataset;
const query = after ? `?after=${after}` : "";
const stateOf = (part) => part.dataset.state ?? part.innerHTML;
const served = new Map([...article.querySelectorAll("[data-part]")].map((one) => [one, stateOf(one)]));
let { version, wait } = article.dataset;

async function get(url) {
  const reply = await fetch(url, { signal: AbortSignal.timeout(60_000) });
  // The session or the right to see this has ended. The page says which, and note.js has the note.
  if (reply.status === 401 || reply.status === 404) location.replace(page);
  if (!reply.ok) throw new Error(reply.statusText);
  return reply;
}

function keepingPlace(change) {
  const isRead = (one) => one.getBoundingClientRect().bottom > 0;
  const anchor = scrollY > 0 && [...article.querySelectorAll("section[id], #record")].find(isRead);
  const top = anchor && anchor.getBoundingClientRect().top;
  change();
  if (anchor?.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - top);
}

function replacePart(part, fresh) {
  if (!fresh || served.get(part) === stateOf(fresh)) return;
  served.set(part, stateOf(fresh));
  const focused = part.contains(document.activeElement) && document.activeElement;
  const goesOn = part.querySelector("[name=onward]")?.checked;
  part.className = fresh.className;
  part.replaceChildren(...fresh.childNodes);
  const box = part.querySelector("[name=onward]");
  if (box && goesOn !== undefined) box.checked = goesOn;
  const twin = (one) => one.isEqualNode(focused);
  if (focused) [...part.querySelectorAll(focused.tagName)].find(twin)?.focus({ preventScroll: true });
}

// The field itself stays, with its text, its caret and any half-composed word.
function replaceNote(holder, fresh) {
  const [note, wanted] = [holder, fresh].map((one) => one.querySelector("textarea"));
  if (note && wanted) {
    Object.assign(note, { placeholder: wanted.placeholder, required: wanted.required });
    note.labels[0].textContent = wanted.placeholder;
  } else if (!note?.value) {
    holder.replaceChildren(...fresh.childNodes);
  }
}

async function update() {
  const progress = await (await get(`${page}/progress${query}`)).json();
  document.getElementById("time-left").textContent = progress.clock;
  if (progress.version === version) return;
  const fresh = new DOMParser().parseFromString(await (await get(page + query)).text(), "text/html");
  if (!fresh.getElementById("decide")) return;
  keepingPlace(() => {
    for (const part of served.keys()) {
      replacePart(part, fresh.querySelector(`[data-part=${part.dataset.part}]`));
    }
    replaceNote(article.querySelector(".note"), fresh.querySelector(".note"));
  });
  document.title = fresh.title;
  ({ version, wait } = fresh.querySelector(".action").dataset);
}

// Asking has the gateway draft again, so it is done only as the reader comes to the page.
async function recheck() {
  const part = article.querySelector("[data-part=outdated]");
  const isOpen = () => served.get(part) === "unchecked";
  if (!page || document.hidden || !isOpen()) return;
  const html = await (await get(`${page}/recheck`)).text();
  const fresh = new DOMParser().parseFromString(html, "text/html").body;
  if (isOpen() && fresh.innerHTML !== part.innerHTML) keepingPlace(() => part.replaceChildren(...fresh.childNodes));
}

function pause() {
  return new Promise((resume) => {
    if (!document.hidden) setTimeout(resume, wait * 1000);
    else document.addEventListener("visibilitychange", resume, { once: true });
  });
}

async function follow() {
  while (wait > 0) {
    await pause();
    await update().catch(() => {}); // the next round tries again
  }
}

const tryRecheck = () => recheck().catch(() => {}); // approving checks in any case
addEventListener("focus", tryRecheck);
document.addEventListener("visibilitychange", tryRecheck);
tryRecheck();
follow();
