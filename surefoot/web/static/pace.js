// Limits how many requests a page sends, and how often.

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Run `job` now, and then at intervals while the page is in view. Returns a function that runs it at once. */
export function polled(job, ms) {
  const run = paced(job);
  setInterval(() => document.hidden || run(), ms);
  document.addEventListener("visibilitychange", () => document.hidden || run());
  run();
  return run;
}

/** A function that runs the jobs given to it, in order, at most `size` at a time. */
export function pool(size) {
  const waiting = [];
  let running = 0;
  return async (job) => {
    if (running < size) running++;
    else await new Promise((resolve) => waiting.push(resolve));
    try {
      return await job();
    } finally {
      if (waiting.length) waiting.shift()();
      else running--;
    }
  };
}

/** Return a function that schedules `job`. Runs never overlap, and a slower run is followed by a longer pause. */
export function paced(job) {
  let wanted = false;
  let running = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    try {
      while (wanted) {
        wanted = false;
        const began = performance.now();
        await job();
        await pause(Math.min(Math.max(2 * (performance.now() - began), 200), 15_000));
      }
    } finally {
      running = false;
    }
  };
}
