"""The page of `everprof browse`, against reports of the same ranges."""
import glob
import json
import os
import random

from selenium.webdriver import Keys
from selenium.webdriver.common.by import By

from test_driver import MIDDLE, same
from test_views import APP, faint_pairs, seen

WHOLE = ["2026-03-01 10:00:00", "2026-03-01 10:00:40"]
# A quiet service for two hours, and a job of ten minutes in them.
NIGHT = APP + """task t pid=1 app=/bin/app cgroup=/system.slice/app.service
task job pid=2 'app=/bin/<b>job' cgroup=/system.slice/cron.service
""" + "".join(
    f"slice 2026-03-01T0{minute // 60}:{minute % 60:02}:00Z seconds=60 stacks=1\n"
    "count t i main 6000\n" + ("count job i f01 60000\n" if 60 <= minute < 70 else "")
    for minute in range(120))


def boxes(page, name="window"):
    return page.find(name).find_elements(By.CSS_SELECTOR, "[type=text]")


def times(page, name="window"):
    return [box.get_attribute("value") for box in boxes(page, name)]


def type_times(page, start, end, name="window"):
    boxes(page, name)[0].send_keys(Keys.CONTROL, "a", Keys.NULL, start, Keys.TAB)
    boxes(page, name)[1].send_keys(Keys.CONTROL, "a", Keys.NULL, end, Keys.ENTER)
    page.settle()


def save(page):
    """Downloads the view, ends the server, and opens the file."""
    folder = f"{page.store}-{page.server.pid}"
    os.mkdir(folder)
    page.browser.execute_cdp_cmd("Browser.setDownloadBehavior",
                                 {"behavior": "allow", "downloadPath": folder})
    page.click("save")
    path, = page.until(lambda: [path for path in glob.glob(f"{folder}/*.html")
                                if os.path.getsize(path) and len(os.listdir(folder)) == 1])
    same(page.browser.get_log("browser"), [])
    page.close()
    page.server = None
    page.visit(f"file://{path}")


def test_a_drag_asks_for_that_range_and_back_and_a_reload_work(page):
    page.serve("stacks")
    page.agrees_with_report()
    page.drag(0.3, 0.7)
    same(times(page), ["2026-03-01 10:00:10", "2026-03-01 10:00:30"])
    page.browser.refresh()
    page.settle()
    assert page.text("range").startswith("500 samples")
    page.back()
    page.settle()
    same((times(page), page.figures()["samples"]), (WHOLE, "1,000"))
    page.find("timeline").send_keys(Keys.RIGHT, Keys.RIGHT, Keys.SHIFT, Keys.RIGHT, Keys.NULL,
                                    Keys.ENTER)
    page.settle()
    same(page.figures()["samples"], "500")
    page.agrees_with_report(*MIDDLE)


def test_drags_lead_from_a_month_to_one_slice_and_zooming_out_leads_back(page):
    days = "".join(f"slice 2026-03-{day:02}T12:00:{second}0Z stacks=1\n"
                   f"count t i f{second:02} {day}\n" for day in range(1, 31) for second in range(4))
    page.serve("month", script=APP + days)
    same(page.figures()["samples"], "1,860")
    page.drag(0.48, 0.485)
    same(times(page), ["2026-03-15 12:00:00", "2026-03-15 12:00:40"])
    page.drag(0.6, 0.61)
    same(page.table("Symbols", 4), {"f02": 15})
    page.click("zoom-out")
    same(times(page), ["2026-03-15 12:00:05", "2026-03-15 12:00:45"])
    page.click("earlier")
    same(times(page), ["2026-03-15 11:59:45", "2026-03-15 12:00:25"])
    page.choose("recent", "Last week")
    page.settle()
    same(page.figures()["samples"], str(4 * sum(range(24, 31))))
    page.choose("recent", "Everything")
    page.settle()
    assert page.figures()["samples"] == "1,860" and not page.find("zoom-out").is_enabled()


def test_times_can_be_typed_and_wrong_ones_are_explained(page):
    page.serve("stacks")
    type_times(page, "10:00:10", "2026-03-01 10:00:30")
    same(page.figures()["samples"], "500")
    for start, end, wrong, words in (("2026-02-30", "11:00", 0, "Type a time"),
                                     ("10:00", "9:00", 1, "after the start")):
        type_times(page, start, end)
        assert words in boxes(page)[wrong].get_attribute("validationMessage")
    same(page.figures()["samples"], "500")


def test_following_shows_new_slices_and_keeps_the_zoom(page):
    page.make("growing", APP + "slice 2026-03-01T10:00:00Z stacks=1\ncount t i f01 10\n")
    page.serve("growing")
    page.click("follow")
    page.at_frame(2, 0.5).click().perform()
    page.extend(APP + "slice 2026-03-01T10:00:10Z stacks=1\ncount t i f00 30\n")
    page.until(lambda: page.text("range").startswith("40 samples"))
    same((times(page)[1], page.hover(2, 0.1)[0]), ("2026-03-01 10:00:20", "f01"))


def test_a_late_answer_does_not_replace_a_newer_one(page):
    page.serve("stacks")
    page.browser.execute_script("""
        const real = fetch;
        window.fetch = async (url, options) => {
          if (!url.startsWith('data')) return real(url, options);
          window.fetch = real;
          const text = await (await real(url)).text();
          const done = await new Promise((resolve) => { window.release = resolve; });
          return {ok: true, blob: () => ({text: () => (setTimeout(done), text)})};
        }""")
    page.find("timeline").send_keys(Keys.RIGHT, Keys.ENTER)
    page.until(lambda: page.browser.execute_script("return 'release' in window"))
    same(page.find("main").get_attribute("aria-busy"), "true")
    type_times(page, "10:00:10", "10:00:30")
    page.browser.execute_async_script("release(arguments[0])")
    page.click("theme")
    same(page.figures()["samples"], "500")


def test_an_empty_range_and_an_ended_server_are_told_and_show_no_old_figures(page):
    page.serve("stacks")
    type_times(page, "11:00", "12:00")
    assert "samples" in page.text("failure") and not page.find("table").is_displayed()
    page.back()
    assert page.find("table").is_displayed() and not page.find("failure").is_displayed()
    page.end_server()
    page.browser.execute_script("dispatchEvent(new Event('focus'))")
    page.until(lambda: "does not answer" in page.find("failure").text)
    same(page.table("Symbols", 4), page.report("symbol"))
    page.drag(0.3, 0.7)
    page.until(lambda: not page.find("table").is_displayed())
    page.close()


def test_a_finding_is_marked_and_leads_to_its_range(page):
    page.serve("night", script=NIGHT)
    page.until(lambda: "<b>job" in page.text("findings"))
    mark, strip = page.find("marks").find_element(By.TAG_NAME, "button"), page.find("marks").rect
    assert abs(mark.rect["x"] - strip["x"] - strip["width"] / 2) < 2
    for _ in range(2):
        same(faint_pairs(page), [])
        page.click("theme")
    mark.click()
    page.settle()
    same(times(page), ["2026-03-01 00:50:00", "2026-03-01 01:20:00"])
    assert page.text("range").startswith("01:00:00 to 01:10:00 (10 min): 660,000 samples")
    page.open("night")
    page.find("findings").find_element(By.TAG_NAME, "button").click()
    assert page.text("range").startswith("01:00:00 to 01:10:00 (10 min): 660,000 samples")


def test_waiting_is_told_in_seconds_and_by_state(page):
    page.serve("waits", script=APP + """waits on
slice 2026-03-01T10:00:00Z stacks=1
count t i f00 100 from=i:main+1
wait t i f01 6000 state=lock from=i:main+1
wait t i f02 2000 state=disk from=i:main+1
""")
    page.click("waiting")
    same(page.text("timeline-heading"), "Threads waiting")
    same([(row[1], row[4]) for row in page.rows()[:2]], [("6.00", "f01"), ("2.00", "f02")])
    page.choose("stack", "state")
    same(page.texts("#series li"), ["lock", "disk"])
    page.press("tabs", "States")
    same(page.rows(), [["75.0%", "6.00", "lock"], ["25.0%", "2.00", "disk"]])
    page.press("table", "disk")
    same(page.hover(3, 0.5)[0], "f02")
    page.click("running")
    same(page.table("Symbols", 4), {"f00": 100})


def test_two_ranges_are_compared_as_diff_does_and_can_be_saved(page):
    page.serve("stacks")
    assert not page.find("waiting").is_enabled()
    page.click("compare")
    same((times(page, "base")[1], times(page, "new")[0]), ("2026-03-01 10:00:20",) * 2)
    page.drag(0.1, 0.6)
    assert "overlap" in page.text("failure") and not page.find("table").is_displayed()
    page.browser.get_log("browser")
    page.drag(0.8, 0.9)
    type_times(page, "10:00:00", "10:00:10", "base")
    page.search("r")
    compared = page.rows(), page.hover(1, 0.5)
    same([row[3:6] for row in page.rows()],
         [["0.00", "200.00", "write"], ["300.00", "0.00", "parse"]])
    save(page)
    same((page.rows(), page.hover(1, 0.5)), compared)


def test_a_function_leads_to_its_annotated_source(page):
    program = page.compile("listed", "volatile int sink;\nvoid hot(void) { sink++; /* <b> */ }\n"
                           "int main(void) { hot(); }\n")
    page.serve("listing", script=f"event cpu-clock\ntask t pid=1 app={program}\n"
               f"image p elf={program}\nslice 2026-03-01T10:00:00Z stacks=1\n"
               "count t p hot+1 10 from=p:main+1\n")
    page.press("table", "Source")
    page.until(lambda: page.text("listing"))
    hot, = page.texts("#listing .share")
    same(hot.split(None, 3), ["100.0%", "10", "2", "void hot(void) { sink++; /* <b> */ }"])
    page.browser.switch_to.active_element.send_keys(Keys.ESCAPE)
    assert not page.find("source").is_displayed()
    page.find("flame").send_keys(Keys.DOWN * 3)
    page.click("frame-source")
    page.browser.refresh()
    page.until(lambda: hot in page.text("listing"))


def test_the_saved_page_opens_on_the_same_view_with_no_server(page):
    page.serve("stacks")
    page.drag(0.3, 0.9)
    page.find("timeline").send_keys(Keys.RIGHT, Keys.SHIFT, Keys.RIGHT)
    page.at_frame(1, 0.9).click().perform()
    page.search("sched")
    page.press("tabs", "Images")
    view = seen(page)
    save(page)
    same(seen(page), view)
    assert not page.find("save").is_displayed()
    page.click("whole-range")
    assert page.text("range").startswith("700 samples")
    page.back()
    same(seen(page), view)


def test_several_events_no_stacks_and_hostile_names_are_served_too(page):
    page.serve("events")
    page.choose("event", "cycles")
    page.drag(0.7, 0.8)
    same(page.table("Symbols", 2), {"write": 10})
    assert "No call stacks" in page.text("notes")
    page.close()
    page.serve("hostile", width=360)
    same(page.table("Symbols", 4), page.report("symbol"))
    same(page.texts("main img, main b:not(:empty)"), [])
    same(page.browser.execute_script("const root = document.documentElement;"
                                     "return root.scrollWidth - root.clientWidth"), 0)


def test_thinned_history_says_how_many_samples_it_rests_on_and_has_exact_owners(page):
    page.serve("stacks")
    assert not page.find("kept").is_displayed()
    page.close()
    counts = random.Random(1)
    page.serve("thinned", script=APP + "".join(
        f"slice 2026-03-01T10:{minute:02}:00Z seconds=60 stacks=1\n" + "".join(
            f"count t i f{n:02}+{offset} {counts.randint(1, 9)} from=i:main+1\n"
            for n in range(60) for offset in range(9))
        for minute in range(20)) + "thin bytes=3000\n")
    report = json.loads(page.everprof("report", "--format", "json"))
    assert report["kept"] < report["selected"]
    assert "rest on {kept:,} kept samples of the {selected:,}".format(**report) in page.text("kept")
    same(page.table("Units", 2), page.report("unit"))


def test_a_long_range_has_exact_owners_though_its_graph_is_of_a_subset(page):
    page.serve("night", script=NIGHT)
    same(page.table("Units", 2), page.report("unit"))
    assert page.text("range").startswith("1,320,000 samples")


def test_a_fleet_is_stacked_and_listed_by_host(page):
    page.serve("fleet", script="".join(
        f"host {host}\n{APP}slice 2026-03-01T10:00:00Z stacks=1\ncount t i main {samples}\nseal\n"
        for host, samples in (("web1", 10), ("web2", 30))))
    page.choose("stack", "host")
    same(page.texts("#series li"), ["web2", "web1"])
    same(page.table("Hosts", 2), page.report("host"))
