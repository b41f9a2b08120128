// The page of `everprof diff`.

/** @param {DiffData} data */
function startDiffPage(data) {
  const address = new Address(data.view || "", show), search = new SearchBox(address);
  const comparison = new Comparison(address, new FlameGraph(address), new Table(address));
  function show() {
    comparison.show(data, search.show());
  }
  byId("title").textContent = `what changed in ${data.event}`;
  setUpTheme(show);
}

startDiffPage(JSON.parse(byId("data").textContent || ""));
