// Checks.

// A tile shows a check as made only once the server has it on disk.
async function save(chosen, answerOf) {
  const query = {view: place.view, prompt: place.prompt};
  const intents = chosen.map(item => ({answer: answerOf(item)}));
  chosen.forEach((item, at) => showItem(Object.assign(item, {saving: intents[at]})));
  ++unsaved;
  showSaved();
  try {
    await inTurn(async () => {
      const saved = await call("api/checks", query, chosen.map((item, at) => [item.position, intents[at].answer]));
      chosen.forEach((item, at) => update(item, saved[at]));
    });
    hasFailed = false;
    showError(null);
  } finally {
    chosen.forEach((item, at) => {
      if (item.saving === intents[at]) delete item.saving;
      showItem(item);
    });
    --unsaved;
    showSaved();
    showControls();
    poll();
  }
}

function failToSave(error) {
  hasFailed = true;
  showSaved();
  showError(new Error(`the check ${error.isLost ? "may not be" : "is not"} saved: ${error.message}`));
}

function advancePast(chosen) {
  if (viewer.hidden) select([]);
  const after = items.indexOf(chosen.at(-1)) + 1, isOpen = item => !isSeen(item) && !item.saving;
  moveTo((isBatch() ? items.slice(after).find(isOpen) ?? items.find(isOpen) : items[after]) ?? chosen.at(-1));
}

function answerWith(answerOf, chosen = targets()) {
  const answered = isLoading ? [] : chosen.filter(item => answerOf(item) !== null);
  if (answered.length === 0) return;
  save(answered, answerOf).catch(failToSave);
  advancePast(answered);
}

function uncheck() {
  const chosen = isLoading ? [] : targets().filter(isChecked);
  if (chosen.length > 0) save(chosen, () => null).catch(failToSave);
}

async function undo() {
  try {
    await inTurn(async () => {
      const restored = await call("api/undo", {}, []), shown = new Map(items.map(item => [item.position, item]));
      // Those of an earlier batch come back, to be answered again.
      const absent = isBatch() ? restored.filter(item => !shown.has(item.position)).slice(0, 60).map(withTile) : [];
      items.unshift(...absent);
      grid.prepend(...absent.map(item => item.tile));
      const present = restored.filter(item => shown.has(item.position));
      for (const item of present) update(shown.get(item.position), item);
      const back = new Set(restored.map(item => item.position));
      moveTo(items.find(item => back.has(item.position)));
    });
    showError(null);
    $("#empty").hidden ||= items.length > 0;
  } catch (error) {
    showError(error);
  }
  poll();
}

const editorField = () => editor.querySelector(summary.choices.length > 0 ? "input" : "textarea");

function openEditor() {
  if (!cursor || isLoading) return;
  for (const field of editor.querySelectorAll("input, textarea")) field.hidden = field !== editorField();
  editorField().value = summary.choices.length > 0 ? "" : shownAnswer(targets()[0]) ?? "";
  editor.querySelector(".problem").textContent = "";
  editor.chosen = targets();
  editor.showModal();
  editorField().select();
}

// It stays open if the answer is refused, so that the typing is not lost.
async function submitEditor(event) {
  event.preventDefault();
  const {chosen} = editor, answer = editorField().value;
  if (chosen.some(item => item.saving)) return;
  try {
    await save(chosen, () => answer);
    editor.close();
    if (items.includes(chosen[0])) advancePast(chosen);
  } catch (error) {
    editor.querySelector(".problem").textContent = sentence(error.message);
  }
}
