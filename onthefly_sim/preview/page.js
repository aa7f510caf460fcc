"use strict";

// Pixels per second at full zoom, and from which on the words fit into the lanes.
const CLOSEST = 320, WORDS_FIT = 120;
const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800];

function connect(card) {
  const [audio, zoom, view, tracks, ruler, playhead, transcript] = [
    "audio", "input", ".view", ".tracks", ".ruler", ".playhead", ".transcript",
  ].map((selector) => card.querySelector(selector));
  const duration = Number(card.dataset.duration);
  const words = [...transcript.querySelectorAll("span")].map((element) => ({
    element, start: Number(element.dataset.start), end: Number(element.dataset.end), isNow: false,
  }));
  const playheadPixel = () => (audio.currentTime / duration) * tracks.clientWidth;

  function drawRuler() {
    const scale = tracks.clientWidth / duration;
    const step = TICK_SECONDS.find((seconds) => seconds * scale >= 64) ?? 3600;
    const first = Math.floor(view.scrollLeft / scale / step);
    ruler.replaceChildren();
    for (let tick = first; tick * step * scale < view.scrollLeft + view.clientWidth; tick++) {
      const label = ruler.appendChild(document.createElement("span"));
      label.textContent = `${Number((tick * step).toFixed(1))} s`;
      label.style.left = `${tick * step * scale}px`;
    }
  }

  function layOut() {
    const most = Math.max(2, (CLOSEST * duration) / view.clientWidth);
    tracks.style.width = `${100 * most ** Number(zoom.value)}%`;
    tracks.classList.toggle("close", tracks.clientWidth / duration >= WORDS_FIT);
    view.scrollLeft = playheadPixel() - view.clientWidth / 2;
    drawRuler();
  }

  function follow() {
    const time = audio.currentTime, inView = playheadPixel() - view.scrollLeft;
    playhead.style.left = `${(100 * time) / duration}%`;
    if (inView < 0 || inView > view.clientWidth) view.scrollLeft = playheadPixel() - view.clientWidth / 10;
    for (const word of words) {
      const isNow = word.start <= time && time < word.end;
      if (isNow === word.isNow) continue;
      word.isNow = word.element.classList.toggle("now", isNow);
      const top = word.element.offsetTop - transcript.scrollTop;
      if (isNow && (top < 0 || top > transcript.clientHeight - 24)) {
        transcript.scrollTop += top - transcript.clientHeight / 3;
      }
    }
  }

  function animate() {
    follow();
    if (!audio.paused) requestAnimationFrame(animate);
  }

  function playFrom(seconds) {
    audio.currentTime = seconds;
    // Pausing before playback has begun rejects the promise, which is no fault.
    audio.play().catch(() => {});
  }

  audio.addEventListener("play", () => {
    for (const other of document.querySelectorAll("audio")) if (other !== audio) other.pause();
    animate();
  });
  audio.addEventListener("seeking", follow);
  tracks.addEventListener("click", (event) => {
    const box = tracks.getBoundingClientRect();
    playFrom(((event.clientX - box.left) / box.width) * duration);
  });
  transcript.addEventListener("click", ({ target }) => {
    if (target.dataset.start) playFrom(Number(target.dataset.start));
  });
  zoom.addEventListener("input", layOut);
  view.addEventListener("scroll", drawRuler);
  new ResizeObserver(layOut).observe(view);
}

document.querySelectorAll("section").forEach(connect);
