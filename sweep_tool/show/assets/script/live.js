// Under `sweep report --serve`, the page asks for new data, and says in its bar how old that is and what is wrong.
const ASK_EVERY = 5000; // milliseconds
const PATIENCE = 8000;
const ANSWER_PATIENCE = 60000;
const STALE_AFTER = 120; // seconds
let readAt = Date.now() - 1000 * (data.age ?? 0); // by this machine's clock
let fault = data.fault ? `The sweep cannot be read: ${data.fault}` : "";

async function askTheServer(path, patience) {
  let answer;
  try {
    answer = await fetch(path, { cache: "no-store", signal: AbortSignal.timeout(patience) });
    if (answer.ok) return await answer.json();
  } catch (error) {
    throw new Error(error.name === "TimeoutError" ? "The server does not answer in time." : "The server cannot be reached.");
  }
  throw new Error(answer.status === 403 ? "The server was started again. Open the new address that it printed." : `The server failed (${answer.status}).`);
}

function sayAge() {
  const seconds = Math.max(0, Math.round((Date.now() - readAt) / 1000));
  const [count, unit] = seconds < 120 ? [seconds, "s"] : seconds < 7200 ? [seconds / 60, "min"] : [seconds / 3600, "h"];
  $("age").textContent = `Read ${Math.round(count)} ${unit} ago.`;
  if ($("offline").textContent !== fault) $("offline").textContent = fault;
  $("offline").hidden = !fault;
  $("freshness").classList.toggle("warning", Boolean(fault) || seconds > STALE_AFTER);
}

async function askForNews() {
  if (!document.hidden) {
    const fresh = await askTheServer("data", PATIENCE).catch((error) => void (fault = error.message));
    if (fresh) {
      readAt = Date.now() - 1000 * fresh.age;
      fault = fresh.fault ? `The sweep cannot be read: ${fresh.fault}` : "";
    }
    sayAge();
    setTimeout(askForNews, ASK_EVERY); // first, so that a fault in drawing does not end the updates
    if (fresh && fresh.written !== data.written) keepingThePlace(() => showData(fresh));
  } else setTimeout(askForNews, ASK_EVERY);
}

function goLive() {
  $("freshness").hidden = false;
  sayAge();
  setInterval(sayAge, 1000);
  setTimeout(askForNews, ASK_EVERY);
}
