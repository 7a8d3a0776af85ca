// Keys and pointers.

function find() {
  // At once, and not at the next event, so that no letter of the phrase is lost or taken for a command.
  if (place.view !== "all") {
    history.pushState(null, "", linkTo({view: "all"}));
    openAddress();
  }
  enlarge(false);
  $("#filters").hidden = false;
  $("#phrase").select();
}

function commandFor(event) {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (event.ctrlKey !== event.altKey || event.metaKey) {  // both together are AltGr, which types [ and ]
    return event.altKey ? null : {z: event.shiftKey ? null : undo, a: () => select(items)}[key];
  }
  const isOnControl = event.target.closest("button, a");
  if (/^(Arrow|Home|End)/.test(key) && cursor && event.target !== $("#moment")) {
    return () => {
      const item = neighbour(key);
      if (item) event.shiftKey ? extendTo(item) : moveTo(item);
    };
  }
  // Some keyboards have digits only with Shift.
  const digit = !event.shiftKey && /^Digit(\d)$/.exec(event.code)?.[1];
  const choice = summary.choices[CHOICE_KEYS.indexOf(digit || (key.length === 1 ? key : "none"))];
  if (choice !== undefined) return () => answerWith(() => choice);
  const copies = () => items.filter(item => item === cursor || (event.shiftKey && "group" in item && item.group === cursor.group));
  return {
    Enter: isOnControl ? null : () => answerWith(shownAnswer),
    " ": isOnControl || !cursor ? null : () => enlarge(viewer.hidden),
    Escape: () => viewer.hidden ? select([]) : enlarge(false),
    Delete: uncheck, Backspace: uncheck, z: undo, u: undo, e: openEditor, x: () => toggle(copies()), "/": find,
    ",": () => stepMoment(-1), ".": () => stepMoment(1), "[": () => goToChange(false), "]": () => goToChange(true),
    "?": () => $("#keys").showModal(),
  }[key];
}

addEventListener("keydown", event => {
  if (!summary || event.isComposing || $("dialog[open]")) return;
  if (event.target.matches("input:not([type=range]), select")) {
    if (event.key === "Escape") cursor?.tile.focus();
    return;
  }
  const command = commandFor(event);
  if (!command) return;
  event.preventDefault();
  // A key that is held down must not confirm or undo what nobody has seen.
  if (!event.repeat || event.key.startsWith("Arrow")) command();
});

addEventListener("hashchange", openAddress);
addEventListener("beforeunload", event => unsaved > 0 && event.preventDefault());
new IntersectionObserver(([end]) => end.isIntersecting && loadMore(), {root: $("#scroller"), rootMargin: "600px"}).observe($("#end"));

const filter = () => go({view: "all", phrase: $("#phrase").value.trim(), answer: $("#answer-filter").value, status: $("#status").value});
$("#filters").onsubmit = event => { event.preventDefault(); filter(); };
$("#answer-filter").onchange = $("#status").onchange = filter;
$("#phrase").oninput = () => { if (!$("#phrase").value && place.phrase) filter(); };
$("#prompt").onchange = () => go({view: place.view, prompt: $("#prompt").value});
$("#moment").oninput = () => showPicture($("#moment").value);
editor.querySelector("form").onsubmit = submitEditor;
editor.querySelector("textarea").onkeydown = event => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) submitEditor(event);
};
for (const button of document.querySelectorAll(".dismiss")) button.onclick = () => button.closest("dialog").close();
for (const [id, action] of Object.entries({
  "confirm": () => answerWith(shownAnswer),
  "confirm-rest": () => answerWith(shownAnswer, items.filter(item => !isSeen(item) && !item.saving)),
  "type": openEditor, "uncheck": uncheck, "undo": undo, "more": loadMore,
  "selection": () => select([]),
  "close": () => enlarge(false),
  "previous": () => moveTo(neighbour("ArrowLeft")),
  "following": () => moveTo(neighbour("ArrowRight")),
  "show-keys": () => $("#keys").showModal(),
  "embed": () => call("api/embed", {}, []).then(poll, showError),
})) $(`#${id}`).onclick = () => action();
// A click leaves the focus with the items, so that Enter goes on confirming.
for (const bar of [$("footer"), $(".stage")]) bar.onmousedown = event => event.preventDefault();

openAddress();
