// The server.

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
  if (earlier.revision !== latest.revision) await refreshItems();
  const canSeek = latest.has_embeddings && !latest.has_duplicates && !latest.task && !latest.task_error;
  const isOutdated = place.view === "duplicates" ? loadedWith?.has_duplicates !== latest.has_duplicates || canSeek
                                                 : place.phrase && loadedWith?.has_embeddings !== latest.has_embeddings;
  const isBatchDone = isBatch() && items.length > 0 && items.every(isSeen) && !latest.is_learning && unsaved === 0;
  if ((isOutdated || isBatchDone) && !isLoading) load();
}
