// The frame round the grid.

const isBatch = () => place.view === "next" || place.view === "audit";
const linkTo = changes => `#${filled({prompt: place.prompt, ...changes})}`;
const go = changes => { location.hash = linkTo(changes); };

function markCurrent(link, isCurrent) {
  isCurrent ? link.setAttribute("aria-current", "true") : link.removeAttribute("aria-current");
  return link;
}

const hasPlaceholders = () => summary.prompts[place.prompt ?? 0].includes("{");

function showQuestion(question) {
  Object.assign($("#question"), {textContent: question, title: question, hidden: !question});
}

async function showQuestionOf(item) {
  showQuestion("…");
  const found = await call("api/item", {position: item.position}).catch(() => null);
  if (found && item === cursor) showQuestion(found.question);
}

function showSaved() {
  const words = unsaved > 0 ? "Saving…" : hasFailed ? "Not saved" : summary.checked > 0 ? "✓ Saved" : "";
  if ($("#saved").textContent !== words) $("#saved").textContent = words;
  $("#saved").className = unsaved > 0 ? "busy" : hasFailed ? "bad" : "";
}

function showSummary() {
  const {audit, choices, prompts} = summary;
  document.title = `${summary.title} · review`;
  document.body.classList.toggle("free", choices.length === 0);
  $("#title").textContent = summary.title;
  if (!hasPlaceholders()) showQuestion(prompts.length === 1 ? prompts[0] : "");
  $("#prompt").hidden = prompts.length < 2;
  replaceIfChanged($("#prompt"), [prompts, place.prompt], () =>
    prompts.map((prompt, at) => new Option(prompt, at, false, at === Number(place.prompt ?? 0))));
  $("[data-view=timeline]").hidden = summary.tracks === 0;
  for (const link of document.querySelectorAll("nav a")) {
    markCurrent(link, link.dataset.view === place.view).href = linkTo({view: link.dataset.view});
  }

  $("#checked").textContent = `${number(summary.checked)} of ${number(summary.items)} checked`;
  Object.assign($("#checked-bar"), {max: summary.items || 1, value: summary.checked});
  $("#changes").textContent = [`${number(summary.corrected)} corrected`,
                               summary.relearned > 0 && `${number(summary.relearned)} more changed by learning`,
                               summary.failed > 0 && `${number(summary.failed)} failed`].filter(Boolean).join(", ");
  $(".estimate").textContent = audit ? `${Math.floor(100 * audit.low + 1e-9)}–${Math.ceil(100 * audit.high - 1e-9)}% right` : "";
  $(".interval").textContent = audit ? `At 95% confidence; ${number(audit.right)} of ${countOf(audit.sampled, "random check")} agree.`
                                     : "Unknown until you do the audit.";

  showAnswers();
  showTask();
  const errors = [summary.error, summary.task_error].filter(Boolean);
  const notes = [...errors, ...place.view === "next" ? summary.notes : []];
  replaceIfChanged($("#notes"), notes, () => notes.map((note, at) =>
    make("p", {className: at < errors.length ? "note bad" : "note", textContent: sentence(note)})));
  $("#phrase").placeholder = summary.has_embeddings ? "Describe or name it" : "Find by name";
  $("#undo").disabled = !summary.can_undo;
  showSaved();
}

function showAnswers() {
  const {answers, choices} = summary;
  $("#answers-section").hidden = $("#answer-filter").hidden = answers.length === 0;
  replaceIfChanged($("#answers"), [answers, place.answer, place.prompt], () => answers.map(answer => markCurrent(
    make("a", {href: linkTo({view: "all", answer: answer.number}), title: answer.text},
         coloured(text("dot"), answer.text), text("text", answer.text), text("quiet", number(answer.count))),
    place.answer === String(answer.number))));
  replaceIfChanged($("#answer-filter"), [answers.map(answer => answer.text), place.answer], () => [
    new Option("Any answer", ""),
    ...answers.map(answer => new Option(answer.text.slice(0, 80), answer.number, false, place.answer === String(answer.number)))]);
  replaceIfChanged($("#choices"), choices, () => choices.map((choice, at) => coloured(
    make("button", {title: choice, onclick: () => answerWith(() => choice)},
         at < CHOICE_KEYS.length && make("kbd", {textContent: CHOICE_KEYS[at].toUpperCase(), ariaHidden: true}), text("", choice)),
    choice)));
  replaceIfChanged($("#choice-list"), choices, () => choices.map(choice => new Option(choice)));
  $("#type").hidden = choices.length > 0 && choices.length <= 10;
}

function showTask() {
  const {task} = summary;
  const isWanted = place.view === "duplicates" || place.phrase || (place.view === "next" && summary.choices.length > 0);
  $("#task").hidden = !task && !(summary.lacks_embeddings && isWanted);
  $("#embed").hidden = Boolean(task);
  Object.assign($("#task progress"), {hidden: !task, max: summary.task_total || 1, value: summary.task_done});
  $("#task p").textContent =
    task === "duplicates" ? "Looking for duplicates…"
    : task && summary.task_total === 0 ? "Opening the embedding model, which is downloaded at first use…"
    : task ? `Embedding ${number(summary.task_done)} of ${countOf(summary.task_total, "item")}. You can go on checking.`
    : "With embeddings, your checks correct other items too, and you can search by a phrase and find duplicates.";
}
