// A recording in place of the live picture, with its timeline.

import { $, get, getFile, pause, write } from "./link.js";
import { showCaption, showPicture, showScene, showSightings } from "./panels.js";

const GRADES = ["#3a4657", "#f5b041", "#35d0ba"]; // no part, in doubt, sure
const SLOWEST = 0.4; // seconds a frame

export const playback = { name: null };
let about, playing = false, loading = false;

export async function openRecording(name) {
  about = await get(`recordings/${encodeURIComponent(name)}`);
  playback.name = name;
  setPlaying(false);
  Object.assign($("scrub"), { max: Math.max(about.frames - 1, 0), value: 0 });
  const pen = Object.assign($("strip"), { width: about.timeline.length }).getContext("2d");
  about.timeline.forEach((grade, x) => Object.assign(pen, { fillStyle: GRADES[grade] }).fillRect(x, 0, 1, 1));
  $("continue").hidden = !about.unfinished;
  $("replay").hidden = Boolean(about.unfinished) || !about.job;
  showScene(about.scene);
  showCaption(!about.frames ? "No frames" : about.complete ? "" : "Cut short: these are its finished frames");
  $("picture").width = 0;
  write("position", "");
  showSightings([], "", "");
  await showFrame();
}

export function closeRecording() {
  playback.name = null;
  setPlaying(false);
}

/** Loads one frame at a time, and ends on the one at which the slider rests. */
export async function showFrame() {
  if (loading) return;
  loading = true;
  try {
    const wanted = () => playback.name && about.frames && `recordings/${encodeURIComponent(playback.name)}/${$("scrub").value}`;
    for (let shown, path; (path = wanted()) && path !== shown; shown = path) {
      const position = `${$("scrub").valueAsNumber + 1} / ${about.frames}`;
      const [file, rows] = await Promise.all([getFile(`${path}/picture`), get(`${path}/sightings?format=${$("pose-format").value}`)]);
      if (!playback.name) return;
      await showPicture(file);
      showSightings(rows, "as recorded", "No sighting was recorded in this frame.");
      write("position", position);
    }
  } finally {
    loading = false;
  }
}

function setPlaying(value) {
  playing = value;
  write("play", playing ? "Pause" : "Play");
}

$("scrub").oninput = showFrame;
$("play").onclick = async () => {
  const run = !playing && {}, slider = $("scrub");
  setPlaying(run);
  const interval = 1000 * Math.min(about.seconds / Math.max(about.frames - 1, 1) || 1 / 30, SLOWEST);
  const first = slider.value === slider.max ? 0 : slider.valueAsNumber, began = performance.now();
  while (run && playing === run) {
    slider.value = first + Math.floor((performance.now() - began) / interval);
    if (slider.value === slider.max) setPlaying(false);
    await Promise.all([showFrame(), pause(interval)]);
  }
};
