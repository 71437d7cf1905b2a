// Keeping a page's requests within what a server can bear.

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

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

/** A function that asks for `job` to run. Runs never overlap, and the slower one is, the longer the rest after it. */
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
