// Under `sweep report --serve`, the page asks for new data and redraws what has changed.
const ASK_EVERY = 5000; // milliseconds

async function askForNews() {
  try {
    const answer = document.hidden ? null : await fetch("data", { cache: "no-store" });
    if (answer && !answer.ok) throw new Error(answer.statusText);
    const fresh = await answer?.json();
    $("offline").hidden = true;
    if (fresh && fresh.written !== data.written) showData(fresh);
  } catch {
    $("offline").hidden = false;
  }
  setTimeout(askForNews, ASK_EVERY);
}
