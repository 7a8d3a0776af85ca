// The enlarged item.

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
    captionOf(item), second, remarkOn(item), details.error && text("problem", sentence(details.error)),
    text("name", "time" in item ? `${item.id} at ${clock(item.time)}` : item.id)].filter(Boolean));
}

async function showViewer() {
  const item = cursor;
  details = {};
  $("#moment").hidden = true;
  showPicture();
  showAbout();
  const found = await call("api/item", {position: item.position}).catch(error => ({error: error.message}));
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
