// Users' text reaches the page only through textContent and attributes.

const $ = selector => document.querySelector(selector);
const grid = $("#grid"), viewer = $("#viewer"), editor = $("#editor");

const CHOICE_KEYS = "1234567890qwrtyiopasdfghjklcvbnm";  // without the letters of commands
const TRACKS_PER_PAGE = 20;
const VIEWS = {
  next: ["Worth a look", "Doubtful items, and some at random, since a model can be sure and wrong."],
  all: ["All items", ""],
  timeline: ["Timeline", "Choose a moment to see the frames from there on."],
  duplicates: ["Duplicates", "Copies and near copies, with the one to keep first."],
  audit: ["Audit", "A random sample, which measures the answers and does not teach them. Check every one, right or wrong."],
};

let summary = null;
let place = {};  // what the address says: view, prompt, answer, status, phrase, track, at
let items = [];  // those of the grid, each with its tile
let cursor = null;
let anchor = null;  // of a selection with Shift
const selected = new Set();
let first = 0, more = null;  // places in the view's order
let loads = 0;
let isLoading = false;
let loadedWith = null;  // the summary when the grid was loaded
let tracks = [];
let unsaved = 0;
let hasFailed = false;

// Elements and words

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

// The server

const filled = values => new URLSearchParams(Object.entries(values).filter(([, value]) => (value ?? "") !== ""));
const urlOf = (path, query) => `${path}?${filled({session: summary?.session, prompt: place.prompt, ...query})}`;

async function call(path, query, body) {
  const post = body && {method: "POST", headers: {"content-type": "application/json"}, body: JSON.stringify(body)};
  const response = await fetch(urlOf(path, query), post).catch(() => {
    throw Object.assign(new Error("the review cannot be reached; start it again, and reload this page"), {isLost: true});
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error.message);
  return answer;
}

// Checks, undoing and the refreshing of tiles happen in the order in which they were asked for.
let queue = Promise.resolve();
function inTurn(step) {
  const result = queue.then(step);
  queue = result.catch(() => {});
  return result;
}

let pollTimer;
async function poll() {
  clearTimeout(pollTimer);
  try {
    await inTurn(async () => takeSummary(await call("api/summary")));
  } catch (error) {
    if (!hasFailed) showError(error);
  }
  const isBusy = summary?.is_learning || summary?.task;
  clearTimeout(pollTimer);
  pollTimer = setTimeout(poll, isBusy ? 150 + summary.items / 1000 : 3000);
}

async function takeSummary(latest) {
  const earlier = summary;
  summary = latest;
  showSummary();
  if (!earlier) return;
  if (earlier.lessons !== latest.lessons) await refreshItems();
  const canSeek = latest.has_embeddings && !latest.has_duplicates && !latest.task && !latest.task_trouble;
  const isOutdated = place.view === "duplicates" ? loadedWith?.has_duplicates !== latest.has_duplicates || canSeek
                                                 : place.phrase && loadedWith?.has_embeddings !== latest.has_embeddings;
  const isBatchDone = isBatch() && items.length > 0 && items.every(isSeen) && !latest.is_learning && unsaved === 0;
  if ((isOutdated || isBatchDone) && !isLoading) load();
}

// The frame round the grid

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
  const trouble = [summary.trouble, summary.task_trouble].filter(Boolean);
  const notes = [...trouble, ...place.view === "next" ? summary.notes : []];
  replaceIfChanged($("#notes"), notes, () => notes.map((note, at) =>
    make("p", {className: at < trouble.length ? "note bad" : "note", textContent: sentence(note)})));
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

// Tiles

const isChecked = item => item.by === "person";
const isSeen = item => isChecked(item) && !item.imported;
const shownAnswer = item => item.saving?.answer ?? item.answer;
const pictureOf = (item, query) => urlOf("picture", {prompt: null, position: item.position, ...query});

function remarkOn(item) {
  if (item.imported && item.own !== null && item.own !== item.answer) return text("name doubt", `model said ${item.own}`);
  if (item.given !== null && item.given !== item.answer) return text("name doubt", `filed as ${item.given}`);
  if (item.own !== null && item.own !== item.answer) return text("name", `was ${item.own}`);
  return null;
}

function captionOf(item) {
  const answer = shownAnswer(item);
  const mark = item.saving ? "saving…" : isChecked(item) ? (item.imported ? "imported" : "✓")
               : "probability" in item ? percent(item.probability) : "";
  return make("p", {className: "said"}, coloured(text("dot"), answer), text("text", answer ?? "Failed"), text("mark", mark));
}

function showItem(item) {
  const name = "time" in item ? (place.view === "timeline" ? clock(item.time) : `${clock(item.time)} · ${item.id}`) : item.id;
  item.tile.lastChild.replaceChildren(captionOf(item), remarkOn(item) ?? text("name", name));
  item.tile.classList.toggle("checked", isSeen(item) && !item.saving);
  item.tile.classList.toggle("failed", shownAnswer(item) === null);
  item.tile.ariaLabel = `${item.id}: ${shownAnswer(item) ?? "failed"}${isChecked(item) && !item.saving ? ", checked" : ""}`;
  if (item === cursor && !viewer.hidden) showAbout();
}

function withTile(item) {
  const image = make("img", {loading: "lazy", src: pictureOf(item), alt: "", draggable: false});
  image.onerror = () => image.parentNode.classList.add("broken");
  item.tile = make("div", {className: "tile", role: "option", ariaSelected: false, tabIndex: -1, title: item.id},
                   make("div", {className: "picture"}, image), make("span", {className: "select"}), make("div", {className: "caption"}));
  item.tile.onclick = event => clickTile(item, event);
  showItem(item);
  return item;
}

function addItems(added) {
  for (const item of added.map(withTile)) {
    const isGrouped = "group" in item;
    if (isGrouped && items.at(-1)?.group !== item.group) grid.append(make("div", {className: "group", role: "group", ariaLabel: "Copies"}));
    (isGrouped ? grid.lastChild : grid).append(item.tile);
    items.push(item);
  }
}

function update(item, latest) {
  for (const name of ["probability", "second", "second_probability", "newer"]) delete item[name];
  showItem(Object.assign(item, latest));
}

// An answer must not change under the key that is about to confirm it, so those in hand wait until they are let go.
function updateByLearning(item, latest) {
  const isOther = item.answer !== latest.answer;
  if (isOther && (item === cursor || selected.has(item))) {
    item.newer = latest;
    return;
  }
  item.tile.classList.toggle("changed", isOther);
  update(item, latest);
}

const letGo = item => item?.newer && updateByLearning(item, item.newer);

async function refreshItems() {
  const shown = items.slice(-10_000), load = loads;
  if (isLoading || shown.length === 0) return;
  const latest = await call("api/items", {}, shown.map(item => item.position));
  if (load !== loads) return;
  shown.forEach((item, at) => updateByLearning(item, latest[at]));
  if (place.view === "timeline") await loadTracks();
}

// Loading a view

const viewQuery = () => ({view: place.view, answer: place.answer, status: place.status, phrase: place.phrase, track: place.track});

async function load() {
  const load = ++loads;
  grid.ariaBusy = isLoading = true;
  loadedWith = summary;
  let page = {items: [], total: 0, more: null};
  // A little of what came before shows where an answer changes.
  const at = Number(place.at) || 0, from = Math.max(0, at - 2);
  try {
    if (place.view === "duplicates" && summary.has_embeddings && !summary.has_duplicates) {
      await inTurn(async () => takeSummary(await call("api/duplicates", {}, [])));
      poll();
    }
    await queue;
    if (place.view === "timeline") await loadTracks();
    loadedWith = summary;
    if (place.view !== "duplicates" || summary.has_duplicates) page = await call("api/items", {...viewQuery(), from});
  } catch (error) {
    if (load === loads) showError(error);
  }
  if (load !== loads) return;
  select([]);
  [items, cursor, first, more] = [[], null, from, page.more];
  grid.replaceChildren();
  addItems(page.items);
  grid.ariaBusy = isLoading = false;
  showHeading(page.total);
  if (items.length === 0) enlarge(false);
  const isTyping = document.activeElement === $("#phrase") && ($("#phrase").value.trim() !== place.phrase || items.length === 0);
  moveTo(items[Math.min(at - from, items.length - 1)], isTyping || document.activeElement.matches("#filters select"));
  if (place.view === "timeline") $(".track:has(.needle)")?.scrollIntoView({block: "nearest"});
  $("#scroller").scrollTop = 0;
  showControls();
}

async function loadMore() {
  if (more === null || isLoading) return;
  const from = more, load = loads;
  more = null;
  try {
    const page = await call("api/items", {...viewQuery(), from});
    if (load !== loads) return;
    addItems(page.items);
    more = page.more;
  } catch (error) {
    if (load === loads) more = from;
    showError(error);
  }
  showControls();
}

function showHeading(total) {
  const [title, hint] = VIEWS[place.view];
  const order = place.phrase && summary.has_embeddings ? ", the nearest first" : "";
  $("#view-title").textContent = title;
  $("#view-hint").textContent = place.view === "all" ? countOf(total, "item") + order : hint;
  $("#filters").hidden = place.view !== "all";
  $("#timeline").hidden = place.view !== "timeline";
  $("#empty").hidden = items.length > 0 || (place.view === "duplicates" && !summary.has_duplicates);
  $("#empty").textContent = isBatch() ? "Every item is checked." : place.view === "all" ? "No item matches." : `No ${title.toLowerCase()}.`;
}

function showControls() {
  const rest = isBatch() ? items.filter(item => !isSeen(item) && !item.saving).length : 0;
  Object.assign($("#confirm-rest"), {hidden: rest === 0, textContent: `Confirm the remaining ${rest}`});
  $("#more").hidden = more === null;
  Object.assign($("#selection"), {hidden: selected.size === 0, textContent: `${number(selected.size)} selected ×`});
  grid.classList.toggle("selecting", selected.size > 0);
  for (const button of document.querySelectorAll("#confirm, #type, #choices button")) button.disabled = !cursor;
  $("#uncheck").disabled = !targets().some(isChecked);
}

async function openAddress() {
  const earlier = place;
  place = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (!Object.hasOwn(VIEWS, place.view)) place.view = "next";
  $("#phrase").value = place.phrase ?? "";
  $("#status").value = place.status ?? "";
  ++loads;
  grid.ariaBusy = isLoading = true;
  if (!hasFailed) showError(null);
  enlarge(false);
  if (!summary || earlier.prompt !== place.prompt) await poll();
  if (!summary) return;
  showSummary();
  await load();
}

// The timeline

const framesIn = track => track.runs.at(-1).from + track.runs.at(-1).frames;
const currentTrack = () => tracks.find(track => track.number === Number(place.track ?? 0));
const cursorPlace = () => first + items.indexOf(cursor);

function rowOf(track) {
  const runs = track.runs.map(run => {
    const bar = coloured(text("run", run.answer ?? "Failed"), run.answer);
    bar.style.flexGrow = run.frames;
    bar.title = `${bar.textContent}, ${clock(run.start)} to ${clock(run.end)}`;
    bar.onclick = event => {
      const within = run.frames > 24 ? Math.floor(run.frames * event.offsetX / (bar.offsetWidth + 1)) : 0;
      go({view: "timeline", track: track.number, at: run.from + Math.max(0, within)});
    };
    return bar;
  });
  const link = make("a", {href: linkTo({view: "timeline", track: track.number})}, text("text", track.name),
                    make("span", {className: "quiet", textContent: `${clock(track.runs[0].start)}–${clock(track.runs.at(-1).end)}`}));
  const isCurrent = track === currentTrack();
  return make("div", {className: "track"}, markCurrent(link, isCurrent), make("div", {className: "runs"}, ...runs, isCurrent && text("needle")));
}

async function loadTracks() {
  const track = Number(place.track) || 0, from = track - track % TRACKS_PER_PAGE;
  const page = await call("api/timeline", {from});
  tracks = page.tracks;
  replaceIfChanged($("#tracks"), [tracks, track, place.prompt], () => tracks.map(rowOf));
  $("#track-pages").hidden = page.total <= TRACKS_PER_PAGE;
  $("#track-pages span").textContent = `${number(from + 1)} to ${number(from + tracks.length)} of ${number(page.total)}`;
  for (const [button, to] of [[$("#earlier-tracks"), from - TRACKS_PER_PAGE], [$("#later-tracks"), from + TRACKS_PER_PAGE]]) {
    Object.assign(button, {disabled: to < 0 || to >= page.total, onclick: () => go({view: "timeline", track: to})});
  }
  showNeedle();
}

function showNeedle() {
  const track = place.view === "timeline" && cursor && currentTrack();
  if (track) $(".needle").style.left = `${100 * (cursorPlace() + .5) / framesIn(track)}%`;
}

function goToChange(isForward) {
  const starts = place.view === "timeline" ? currentTrack()?.runs.map(run => run.from) ?? [] : [];
  const at = isForward ? starts.find(start => start > cursorPlace()) : starts.findLast(start => start < cursorPlace());
  if (at === undefined) return;
  items[at - first] ? moveTo(items[at - first]) : go({view: "timeline", track: place.track, at});
}

// The cursor and the selection

const targets = () => selected.size > 0 && viewer.hidden ? items.filter(item => selected.has(item)) : cursor ? [cursor] : [];

function moveTo(item, keepsFocus = false) {
  if (!item) return;
  const earlier = cursor;
  cursor = item;
  if (earlier) Object.assign(earlier.tile, {tabIndex: -1}).classList.remove("cursor");
  Object.assign(item.tile, {tabIndex: 0}).classList.add("cursor");
  if (earlier !== item) letGo(earlier);
  if (earlier !== item && hasPlaceholders()) showQuestionOf(item);
  if (viewer.hidden && !keepsFocus) item.tile.focus({preventScroll: true});
  item.tile.scrollIntoView({block: "nearest"});
  if (!viewer.hidden && earlier !== item) showViewer();
  if (items.indexOf(item) > items.length - 12) loadMore();
  showNeedle();
  showControls();
}

function select(chosen) {
  const earlier = [...selected];
  selected.clear();
  for (const item of chosen) selected.add(item);
  for (const item of [...earlier, ...chosen]) item.tile.ariaSelected = selected.has(item);
  earlier.forEach(letGo);
  if (selected.size === 0) anchor = null;
  showControls();
}

function toggle(some) {
  const isOn = some.every(item => selected.has(item));
  select(isOn ? [...selected].filter(item => !some.includes(item)) : [...selected, ...some]);
  anchor = selected.size > 0 ? {item: cursor, kept: [...selected]} : null;
}

function extendTo(item) {
  anchor ??= {item: cursor, kept: []};
  const [from, to] = [items.indexOf(anchor.item), items.indexOf(item)].sort((a, b) => a - b);
  moveTo(item);
  select([...anchor.kept, ...items.slice(from, to + 1)]);
}

function clickTile(item, event) {
  if (event.shiftKey) return extendTo(item);
  moveTo(item);
  if (event.target.matches(".select") || event.ctrlKey || event.metaKey || selected.size > 0) return toggle([item]);
  if (event.target.closest(".picture")) enlarge(true);
}

function neighbour(key) {
  const at = items.indexOf(cursor), step = key === "ArrowRight" || key === "ArrowDown" ? 1 : -1;
  if (key === "Home" || key === "End") return items.at(key === "Home" ? 0 : -1);
  if (key === "ArrowLeft" || key === "ArrowRight" || !viewer.hidden) return items[at + step];
  const boxOf = item => item.tile.getBoundingClientRect(), own = boxOf(cursor);
  const isBeside = (a, b) => Math.abs(a.top - b.top) < 4, distance = item => Math.abs(boxOf(item).left - own.left);
  let best = null;
  for (let i = at + step; items[i] && (!best || isBeside(boxOf(items[i]), boxOf(best))); i += step) {
    if (!isBeside(boxOf(items[i]), own) && (!best || distance(items[i]) < distance(best))) best = items[i];
  }
  return best;
}

// The enlarged item

let details = {};

function enlarge(isOpen) {
  if (viewer.hidden !== isOpen) return;
  viewer.hidden = !isOpen;
  $("#scroller").inert = isOpen;
  if (isOpen) showViewer();
  (isOpen ? viewer : cursor?.tile)?.focus();
  showControls();
}

function showPicture(view) {
  // The thumbnail is at hand, so another item's picture never stays beside this one's answer.
  const item = cursor, image = $(".stage img"), wanted = pictureOf(item, {size: "large", view});
  if (view === undefined) Object.assign(image, {src: pictureOf(item), alt: item.id});
  image.wanted = wanted;
  make("img", {src: wanted, onload: () => { if (image.wanted === wanted) image.src = wanted; }});
}

function showAbout() {
  const item = cursor;
  const second = "second" in item && !item.saving && text("name", `or ${item.second}, ${percent(item.second_probability)}`);
  const about = $(".about");
  about.className = `about${isSeen(item) && !item.saving ? " checked" : ""}`;
  about.replaceChildren(...[
    details.question && details.question !== summary.prompts[place.prompt ?? 0] && text("name", details.question),
    captionOf(item), second, remarkOn(item), details.trouble && text("problem", sentence(details.trouble)),
    text("name", "time" in item ? `${item.id} at ${clock(item.time)}` : item.id)].filter(Boolean));
}

async function showViewer() {
  const item = cursor;
  details = {};
  $("#moment").hidden = true;
  showPicture();
  showAbout();
  const found = await call("api/item", {position: item.position}).catch(error => ({trouble: error.message}));
  if (item !== cursor) return;
  details = found;
  Object.assign($("#moment"), {hidden: !(found.views > 1), max: found.views - 1, value: found.view ?? 0});
  showAbout();
}

function stepMoment(step) {
  if (viewer.hidden || $("#moment").hidden) return;
  $("#moment").stepUp(step);
  showPicture($("#moment").value);
}

// Checks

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

// Keys and pointers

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
