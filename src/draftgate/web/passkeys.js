// Has a passkey sign a form before it is sent. The markup is in templates/passkey_parts.html.

const FIELD = "passkey";
let isAsking = false;
let isSigned = false;

// By hand, because browsers from before 2025 lack WebAuthn's own conversions to and from JSON.
const toBytes = (text) =>
  Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (one) => one.charCodeAt(0));
const toText = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes)))
    .replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");

async function answer(publicKey) {
  publicKey.challenge = toBytes(publicKey.challenge);
  const { user, allowCredentials = [], excludeCredentials = [] } = publicKey;
  for (const one of [user, ...allowCredentials, ...excludeCredentials]) {
    if (one) one.id = toBytes(one.id);
  }
  const made = await navigator.credentials[user ? "create" : "get"]({ publicKey });
  const parts = ["clientDataJSON", "attestationObject", "authenticatorData", "signature", "userHandle"];
  const response = Object.fromEntries(
    parts.filter((name) => made.response[name]).map((name) => [name, toText(made.response[name])]),
  );
  return JSON.stringify({ id: made.id, rawId: toText(made.rawId), type: made.type, response });
}

function send(form, submitter, value) {
  const field = Object.assign(document.createElement("input"), { type: "hidden", name: FIELD, value });
  form.append(field);
  isSigned = true;
  try {
    form.requestSubmit(submitter);
  } finally { // the form's data has been read by now, and going back must not find it again
    isSigned = false;
    field.remove();
  }
}

async function sign(form, submitter, block) {
  const { passkey: url, unsupported, failed, duplicate } = block.dataset;
  const say = (text, hasNone = false) => {
    block.querySelector("[role=alert]").textContent = text;
    block.querySelector("[data-enrol]")?.toggleAttribute("hidden", !hasNone);
  };
  say("");
  if (!window.PublicKeyCredential) return say(unsupported);
  try {
    const body = new URLSearchParams(new FormData(form));
    const reply = await fetch(url, { method: "POST", body });
    const given = await reply.json();
    if (!reply.ok) return say(given.detail, given.code === "passkey_required");
    send(form, submitter, await answer(given));
  } catch (error) {
    say({ InvalidStateError: duplicate, SecurityError: unsupported }[error.name] ?? failed);
  }
}

// While capturing, so that the page's other scripts see the form only once it is signed.
document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  const block = [...form.querySelectorAll("[data-passkey]")]
    .find(({ dataset }) => !dataset.verb || submitter?.value.startsWith(dataset.verb));
  if (!block || isSigned) return;
  event.preventDefault();
  event.stopPropagation();
  if (isAsking) return;
  isAsking = true;
  await sign(form, submitter, block).finally(() => { isAsking = false; });
}, { capture: true });
