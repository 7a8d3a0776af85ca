// The timeline.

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
