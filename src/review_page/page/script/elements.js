// Elements and words.

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(child => child));
  return element;
}

const text = (className, content) => make("span", {className, textContent: content, dir: "auto"});
const number = value => value.toLocaleString("en");
const countOf = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
// A message may start with a name, which keeps its spelling.
const sentence = message => message.replace(/^[a-z](?=[a-z]* )/, letter => letter.toUpperCase()) + ".";
// It never rounds up to certainty.
const percent = share => `${share < 1 ? Math.min(99, Math.round(100 * share)) : 100}%`;

function clock(seconds) {
  const whole = Math.max(0, Math.floor(seconds)), two = value => String(value).padStart(2, "0");
  const minutes = Math.floor(whole / 60);
  return `${minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes % 60)}`}:${two(whole % 60)}`;
}

function coloured(element, answer) {
  let step = summary.choices.indexOf(answer);
  if (step < 0) step = [...answer ?? ""].reduce((hash, letter) => (hash * 31 + letter.codePointAt(0)) % 997, 0);
  const colour = `oklch(${[.76, .68, .83][step % 3]} .125 ${(180 + 137.5 * step) % 360})`;
  element.style.setProperty("--colour", answer === null ? "var(--edge)" : colour);
  return element;
}

// Only where it differs, so that focus and screen readers are not disturbed.
function replaceIfChanged(parent, content, build) {
  const signature = JSON.stringify(content);
  if (parent.signature !== signature) parent.replaceChildren(...build());
  parent.signature = signature;
}

function showError(error) {
  $("#error").hidden = !error;
  $("#error").textContent = error ? sentence(error.message) : "";
}
