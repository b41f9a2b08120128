// Starts a profile's page: with the data that it holds, or else with a server to ask.

/** @param {PageData} data */
function startExportedPage(data) {
  const address = new Address(data.view || "", draw), clock = new Clock(data.zone, data.steps);
  /** @param {Step} range */
  const choose = (range) => address.change({ range });
  const page = new ProfilePage(address, { onChosen: choose, onFinding: choose });
  function draw() {
    page.showProfile(page.showTimeline(data, clock, data.findings || []));
  }
  setUpTheme(draw);
}

/** @type {PageData | {served: true}} */
const held = JSON.parse(byId("data").textContent || "");
if ("served" in held) new ServedPage();
else startExportedPage(held);
