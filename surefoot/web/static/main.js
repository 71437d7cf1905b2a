// Where the app starts. Each page is a real address, so links, reloads and the back button need no help.

import { showAccount } from "./account.js";
import { get } from "./api.js";
import { refresher } from "./connection.js";
import { showInbox } from "./inbox.js";
import { listenForShortcuts } from "./keys.js";
import { showRun } from "./run.js";
import { showRuns } from "./runs.js";

const page = document.getElementById("page");
const [, section, run] = location.pathname.match(/^\/(runs)?\/?(.*)$/);

document.querySelector(`nav a[href="/${section ?? ""}"]`).setAttribute("aria-current", run ? "true" : "page");
listenForShortcuts();
refresher(async () => {
  const me = await get("/api/me");
  showAccount(me);
  if (!section) showInbox(page, me);
  else if (run) showRun(page, me, decodeURIComponent(run).replace(/^(\.\.?)~$/, "$1"));
  else showRuns(page);
})();
