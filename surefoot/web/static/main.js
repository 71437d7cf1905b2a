// Where the app starts. Each page is a real address, so links, reloads and the back button need no help.

import { showAccount, watchAccount } from "./account.js";
import { Refusal, get } from "./api.js";
import { refresher, report } from "./connection.js";
import { el, fill } from "./dom.js";
import { showFleetControls } from "./fleet_controls.js";
import { showInbox } from "./inbox.js";
import { listenForShortcuts } from "./keys.js";
import { watchPauses } from "./pauses.js";
import { lacking } from "./rights.js";
import { showRun } from "./run.js";
import { showRuns } from "./runs.js";

const page = document.getElementById("page");
const [, section, run] = location.pathname.match(/^\/(runs|controls)?\/?(.*)$/);

document.querySelector(`nav a[href="/${section ?? ""}"]`).setAttribute("aria-current", run ? "true" : "page");
listenForShortcuts();
refresher(async () => {
  const me = await get("/api/me");
  showAccount(me);
  watchAccount(me);
  const lack = lacking(me, "view", "see asks or runs");
  if (lack) {
    report("rights", new Refusal(403, lack));
    return fill(page, el("div.empty", el("h1", "Nothing can be shown"), el("p.soft", lack)));
  }
  if (section === "controls") return showFleetControls(page, me);
  watchPauses(me);
  if (!section) showInbox(page, me);
  else if (run) showRun(page, me, decodeURIComponent(run).replace(/^(\.\.?)~$/, "$1"));
  else showRuns(page, me);
})();
