// Carries an unsent note between an action's pages, in this tab. An address would put it in logs.

const form = document.querySelector("form[data-note]");
const key = `draftgate-note ${form?.dataset.note}`;
const note = () => form?.querySelector("#note");

function keep() {
  if (note()?.value) sessionStorage.setItem(key, note().value);
  else sessionStorage.removeItem(key);
}

if (note()) note().value ||= sessionStorage.getItem(key) ?? "";
form?.addEventListener("input", keep);
form?.addEventListener("submit", () => sessionStorage.removeItem(key));
// A note that the gateway handed back was not typed on this page.
document.addEventListener("click", ({ target }) => note() && target.closest("a") && keep());
