// The page of what applies across runs: pauses, caps and standing approvals.

import { get, post } from "./api.js";
import { report, reportEvent } from "./connection.js";
import { bar, button, el, fill, panel, redraw } from "./dom.js";
import { polled } from "./pace.js";
import { confirmPause, confirmUnpause, showBanner, writesOf } from "./pauses.js";
import { isBound, lacking } from "./rights.js";
import { boundsOf, reachOf } from "./standing.js";
import { confirmation } from "./stopping.js";
import { prose, spoken } from "./text.js";
import { ago, inFull } from "./time.js";
import { runLink, valueOf } from "./values.js";

const POLL_MS = 5000;

export function showFleetControls(page, me) {
  const lack = lacking(me, "approve", "pause writes or revoke a standing approval");
  const [pauses, caps, standing] = [el("div"), el("div"), el("div")];
  const act = (label, style, action) => !lack && button(label, style, action);
  const refresh = polled(async () => {
    const loads = [list(standing, "/api/standing-approvals", approvalOf, "No standing approval is active.")];
    if (!isBound(me)) {
      loads.push(list(pauses, "/api/pauses", pauseOf, "Nothing is paused.", showBanner));
      loads.push(list(caps, "/api/caps", capOf, "No worker has declared a cap."));
    }
    await Promise.all(loads);
  }, POLL_MS);
  const pause = el(
    "div.buttons",
    act("Pause writes…", "danger", () => confirmPause(refresh)),
  );
  const wide = isBound(me)
    ? el("p.note", "Pauses and caps concern all tenants and users, and your sign-in is limited to some runs.")
    : [panel("Pauses", pause, pauses), panel("Caps", caps)];
  document.title = "Controls · Surefoot";
  fill(
    page,
    el("div.heading", el("h1", "Controls")),
    el("div.stack", lack && el("p.soft", lack), wide, panel("Standing approvals", standing)),
  );

  function pauseOf(pause) {
    return [
      el("strong", prose(writesOf(pause))),
      pause.reason && el("p", prose(pause.reason)),
      el("p.soft", "Paused ", ago(pause.since), pause.by && [" by ", prose(pause.by)]),
      warningsOf(pause),
      el(
        "div.buttons",
        act("End the pause…", "", () => confirmUnpause(pause, refresh)),
      ),
    ];
  }

  function approvalOf(approval) {
    const title = () => el("strong", prose(`${spoken(approval.tool)}, of the ${approval.agent} agent`));
    const revoke = () => post(`/api/standing-approvals/${encodeURIComponent(approval.id)}/revoke`);
    const body = [title(), el("p", "Later calls will ask a person again.")];
    return [
      title(),
      el("p", prose(reachOf(approval))),
      valueOf(boundsOf(approval)),
      el("p.soft", prose(`Until ${inFull(approval.expires_at)}. Granted by ${approval.by} in `), runLink(approval.run)),
      el(
        "div.buttons",
        act("Revoke…", "", () => confirmation("Revoke this standing approval?", body, "Revoke", revoke, refresh)),
      ),
    ];
  }
}

async function list(node, path, draw, empty, onLoad) {
  try {
    const items = await get(path);
    onLoad?.(items);
    redraw(node, items, () =>
      items.length
        ? el(
            "ul.items",
            items.map((item) => el("li", draw(item))),
          )
        : el("p.soft", empty),
    );
    reportEvent(path);
  } catch (error) {
    if (error.status === undefined) throw error;
    report(path, error);
    redraw(node, error.message, () => el("p.problem", prose(error.message)));
  }
}

const warningsOf = ({ warnings }) => warnings.map((warning) => el("p.note", prose(warning)));

const figure = (amount) => Number(amount).toLocaleString("en", { maximumFractionDigits: 6 });

function capOf(cap) {
  const name = cap.kind === "model" ? `The model of ${cap.name}` : spoken(cap.name);
  const rule = `${figure(cap.limit)} ${cap.of ?? "calls"} per ${cap.per}${cap.by ? `, by ${cap.by}` : ""}`;
  const use = ({ used, tenant, run }) => {
    const share = Number(cap.limit) ? used / cap.limit : 1;
    // A total is stored under a digest of its user or key, so one of its runs says whose it is.
    const whose =
      cap.by === "tenant" ? prose(tenant ?? "No tenant") : cap.by ? [`The ${cap.by} of `, runLink(run)] : "All runs";
    return el(
      "div.measure",
      el("span", whose),
      el("span", `${figure(used)} of ${figure(cap.limit)}`),
      bar(share, share >= 1 ? "bad" : share >= 0.8 ? "warn" : "accent"),
    );
  };
  return [
    el("strong", prose(`${name}: ${rule}`)),
    el("p.soft", cap.over === "ask" ? "Above it, a person is asked." : "Above it, calls are refused."),
    warningsOf(cap),
    cap.uses.length ? cap.uses.map(use) : el("p.soft", "None of it is used."),
  ];
}
