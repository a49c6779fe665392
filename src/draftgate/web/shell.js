// What every page gains from JavaScript: local times, care around its buttons, and a menu that closes.

const format = new Intl.DateTimeFormat(locale(), {
  year: "numeric", month: "short", day: "numeric",
  hour: "2-digit", minute: "2-digit", second: "2-digit", timeZoneName: "short",
});

// The browser's regional habits, if they are for the page's language.
function locale() {
  const spoken = document.documentElement.lang;
  return (spoken === "en" && navigator.languages.find((tag) => /^en\b/.test(tag))) || spoken;
}

function localise() {
  for (const time of document.querySelectorAll("time[datetime]:not([title])")) {
    time.title = time.textContent;
    time.textContent = format.format(new Date(time.dateTime));
  }
}

localise();
new MutationObserver(localise).observe(document.body, { childList: true, subtree: true });

const bar = document.querySelector(".decide");
if (bar) {
  const measure = () => document.documentElement.style.setProperty("--bar", `${bar.offsetHeight}px`);
  new ResizeObserver(measure).observe(bar);
}

// A busy browser may get to an early tap only after the buttons' shield has gone. Its own time tells.
document.addEventListener("click", (event) => {
  const animations = event.target.closest(".buttons")?.getAnimations({ subtree: true }) ?? [];
  const shield = animations.find(({ animationName }) => animationName === "shield");
  if (!shield || !event.detail) return; // a key's click has no detail
  if (event.timeStamp < shield.startTime + shield.effect.getComputedTiming().endTime) event.preventDefault();
});

const menu = document.querySelector(".menu");
if (menu) {
  for (const type of ["click", "focusin"]) {
    document.addEventListener(type, ({ target }) => { menu.open &&= menu.contains(target); });
  }
  menu.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    menu.open = false;
    menu.querySelector("summary").focus();
  });
}
