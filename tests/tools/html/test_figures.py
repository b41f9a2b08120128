"""The exported pages' figures, against those of reports."""
import http.server
import threading

from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select

from test_driver import AXIS_LEFT, MIDDLE, ROW_HEIGHT, same


def test_the_header_says_what_was_selected_and_what_is_missing(page):
    page.open("stacks", "--app", "app")
    same(page.text("title"), "app")
    assert "2026-03-01 10:00:00 to 10:00:40 UTC" in page.text("about")
    assert "--app app" in page.text("about")
    same(page.figures(), {"samples of 1,000": "800", "duration": "40 s", "lost": "20.0%",
                          "throttled": "0%", "unnamed": "0%", "stacks cut": "6.3%"})


def test_the_header_tells_failed_stacks_from_cut_ones(page):
    page.open("failed", script="""event cpu-clock period=10000000
task app pid=7 app=/opt/app
image app path=/opt/app
symbol app main 0x401000 0x100
image cut kind=label 'path=[stack cut]'
image failed kind=label 'path=[stack failed]'
slice 2026-03-01T10:00:00Z stacks=1
count app app main 25 from=cut:0
count app app main 75 from=failed:0
""")
    same((page.figures()["stacks cut"], page.figures()["stacks failed"]), ("25.0%", "75.0%"))


def test_the_interpreter_can_be_hidden(page):
    page.open("stacks")
    assert not page.find("interpreter-choice").is_displayed()
    page.open("python", script="""event cpu-clock period=10000000
task py pid=7 app=/usr/bin/python3
image py path=/usr/bin/python3
symbol py main 0x401000 0x100
symbol py eval 0x401100 0x100
image libc path=/lib/libc.so
symbol libc memcpy 0x402000 0x40
function serve file=/srv/shop.py line=1
function total file=/srv/shop.py line=9
slice 2026-03-01T10:00:00Z stacks=1
count py py eval 50 from=py:main,serve:2,py:eval,total:10
count py libc memcpy 20 from=py:main,serve:2,py:eval,total:11,py:eval
count py py eval 25 from=py:main,serve:3
count py py main 5
""")
    assert "Python" in page.text("legend")
    same(page.table("Symbols", 4), {"eval": 75, "memcpy": 20, "main": 5})
    page.find("hide-interpreter").click()
    same(page.table("Symbols", 4), {"total": 50, "serve": 25, "memcpy": 20, "main": 5})
    same([page.hover(depth, 0.1)[0] for depth in (2, 3, 4)], ["serve", "total", "memcpy"])
    assert page.search("total").startswith("70.0% matched")
    page.find("hide-interpreter").click()
    assert page.text("matched").startswith("70.0% matched")
    page.search("")
    page.agrees_with_report()


def test_every_table_agrees_with_report(page):
    page.open("stacks")
    page.agrees_with_report()


def test_dragging_either_way_selects_what_since_and_until_do(page):
    page.open("stacks")
    for ends in (0.3, 0.7), (0.7, 0.3):
        page.drag(*ends)
        assert page.text("range").startswith("10:00:10 to 10:00:30 (20 s): 500 samples")
        page.agrees_with_report(*MIDDLE)
        assert page.hover(0, 0.5)[1].startswith("Total 100.0%: 500 samples")
        page.find("whole-range").click()
        assert page.text("range").startswith("1,000 samples")


def test_the_timeline_gives_the_cpus_in_use(page):
    page.open("stacks")
    page.point("timeline", AXIS_LEFT + 20, 40).perform()
    same(page.find("tooltip").text, "10:00:00 to 10:00:10\n0.3 CPUs in use\n0.3 app.service")


def test_a_recursive_function_counts_once_in_its_total(page):
    page.open("stacks")
    totals = page.table("Symbols", 4, 3)
    same((totals["parse"], totals["main"]), (550, 750))
    same(page.table("Images", 4, 3)["/opt/app"], 800)


def test_clicking_zooms_and_the_button_zooms_out(page):
    page.open("stacks")
    same(page.hover(1, 0.5)[0], "app")
    page.at_frame(1, 0.9).click().perform()
    same(page.hover(1, 0.1)[0], "db")
    same(page.hover(2, 0.1)[:2], ["query", "Total 20.0%: 200 samples, 2 s of CPU time"])
    page.drag(0.1, 0.15)
    same(page.hover(1, 0.1)[0], "app")
    page.at_frame(2, 0.5).click().perform()
    page.find("unzoom").click()
    assert not page.find("unzoom").is_displayed()


def test_a_search_highlights_frames_and_counts_each_sample_once(page):
    page.open("stacks")
    before = page.colour(2, 0.9), page.colour(1, 0.9)
    same(page.search("query"), "20.0% matched (200 samples)")
    assert page.colour(2, 0.9) != before[0] and page.colour(1, 0.9) == before[1]
    assert page.colour(1, 0.9, 16) != page.colour(1, 0.9), "its caller is not underlined"
    same(page.search("parse"), "55.0% matched (550 samples)")
    same(page.search("/^(parse|memcpy)$/"), "60.0% matched (600 samples)")
    same(page.search("[stack cut]"), "5.0% matched (50 samples)")
    same(page.search("/(/"), "Not a regular expression")
    page.search("parse")
    page.drag(0.1, 0.15)
    same(page.text("matched"), "100.0% matched (300 samples)")


def test_headings_sort_both_ways(page):
    page.open("stacks")
    page.press("table", "Total")
    same(page.rows()[0][4], "main")
    page.press("table", "Symbol")
    names = [row[4] for row in page.rows()]
    same(names, sorted(names))
    page.press("table", "Symbol")
    same([row[4] for row in page.rows()], names[::-1])


def test_a_unit_can_be_shown_alone_and_a_symbol_highlighted(page):
    page.open("stacks")
    page.press("table", "memcpy")
    same(page.text("matched"), "15.0% matched (150 samples)")
    page.search("")
    page.press("tabs", "Units")
    page.press("table", "db.service")
    page.agrees_with_report("--unit", "db.service")
    page.find("drop-focus").click()
    page.agrees_with_report()


def test_keys_alone_choose_a_range_zoom_and_search(page):
    page.open("stacks")
    page.find("timeline").send_keys(Keys.RIGHT, Keys.RIGHT, Keys.SHIFT, Keys.RIGHT)
    assert page.text("range").startswith("10:00:10 to 10:00:30")
    page.find("timeline").send_keys(Keys.ESCAPE)
    page.find("flame").send_keys(Keys.DOWN, Keys.RIGHT, Keys.DOWN, Keys.ENTER)
    assert page.text("frame").startswith("query · Total 20.0%")
    same(page.hover(2, 0.1)[0], "query")
    page.find("flame").send_keys(Keys.ESCAPE)
    same(page.hover(1, 0.1)[0], "app")
    ActionChains(page.browser).send_keys("/schedule").perform()
    same(page.text("matched"), "8.0% matched (80 samples)")


def test_kernel_and_jit_frames_have_their_own_colours_in_both_themes(page):
    page.open("stacks")
    brightness = []
    for _ in range(2):
        colours = page.colour(2, 0.9), page.colour(3, 0.85), page.colour(3, 0.95)
        same([colour.index(max(colour)) for colour in colours], [0, 1, 2])
        brightness.append(sum(colours[0]))
        page.find("theme").click()
    assert abs(brightness[0] - brightness[1]) > 150
    same(page.hover(3, 0.95)[-1], "kernel, in [kernel]")


def test_inlined_frames_are_marked_and_their_samples_stay_with_the_symbol(page):
    source = ("volatile int sink;\n"
              "static inline __attribute__((always_inline)) void inner(void) { sink++; }\n"
              "void outer(void) { inner(); }\nint main(void) { outer(); }\n")
    program = page.compile("program", source)
    page.open("inlined", script=f"event cpu-clock\ntask t pid=1 app={program}\n"
              f"image p elf={program}\nslice 2026-03-01T10:00:00Z stacks=1\n"
              "count t p outer+1 10 from=p:main+1\n")
    tooltip = page.hover(page.find("flame").size["height"] // ROW_HEIGHT - 1, 0.5)
    same((tooltip[0], tooltip[-1]), ("inner", f"inlined, in {program}"))
    same(page.table("Symbols", 4), {"outer": 10})
    same(page.table("Symbols", 4, 3)["inner"], 10)


def test_each_event_can_be_chosen_and_shares_weigh_multiplexing(page):
    page.open("events")
    for event in "cycles", "cpu-clock":
        Select(page.find("event")).select_by_visible_text(event)
        same(page.table("Symbols", 2), page.report("symbol", "--event", event))
        shares = page.report("symbol", "--event", event, field="percent")
        same({row[2]: row[0] for row in page.rows()},
             {name: f"{share:.1f}%" for name, share in shares.items()})


def test_without_stacks_the_graph_goes_by_program_image_and_symbol(page):
    page.open("events", "--event", "cpu-clock")
    assert "No call stacks" in page.text("notes")
    assert not page.find("event").is_displayed()
    same([page.hover(depth, 0.99)[0] for depth in range(4)], ["all", "app", "libc.so", "memcpy"])


def test_hostile_names_stay_text(page):
    page.open("hostile")
    same(page.table("Symbols", 4), page.report("symbol"))
    assert 17000 in [len(row[4]) for row in page.rows()]
    same(page.table("Images", 4), page.report("image"))
    same(page.table("Processes", 3), {"<b>{{script}}": 15})
    assert page.hover(2, 0.01)[0].startswith("</script><img src=x")
    same(page.browser.find_elements(By.CSS_SELECTOR, "img, b"), [])
    same(len(page.browser.find_elements(By.TAG_NAME, "script")), 2)


def test_a_narrow_window_needs_no_sideways_scrolling(page):
    for store in "stacks", "hostile":
        page.open(store, width=360)
        page.hover(2, 0.99)
        same(page.browser.execute_script("const root = document.documentElement;"
                                         "return root.scrollWidth - root.clientWidth"), 0)


def test_the_bottom_of_a_deep_stack_can_be_reached(page):
    page.open("deep")
    page.find("flame").send_keys(Keys.DOWN * 130)
    assert page.text("frame").startswith("memcpy")
    page.point("flame", 100, page.find("flame").size["height"] - 8).perform()
    assert page.find("tooltip").text.startswith("memcpy")


def test_pruning_is_stated_and_keeps_totals_exact(page):
    page.open("bushy")
    assert "pruned" in page.text("notes")
    page.agrees_with_report()
    totals = {}
    for line in page.everprof("export", "--format", "folded").decode().splitlines():
        stack, samples = line.split(" ")
        for name in set(stack.split(";")[1:]):
            totals[name] = totals.get(name, 0) + int(samples)
    same(page.table("Symbols", 4, 3), totals)
    page.drag(0.3, 0.7)
    page.agrees_with_report(*MIDDLE)
    page.press("tabs", "Symbols")
    assert page.rows()[0][2].startswith("≥")


def test_the_policy_stops_a_request_that_would_otherwise_arrive(page):
    paths = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_response_only(204)
            self.end_headers()

    def fetch(path):
        page.browser.execute_async_script(
            "fetch(arguments[0], {mode: 'no-cors'}).then(() => 0, () => 0).then(arguments[1])",
            f"http://127.0.0.1:{server.server_port}{path}")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page.open("stacks")
        fetch("/from-the-page")
        assert "Content Security Policy" in str(page.browser.get_log("browser"))
        with open(page.store + "-plain.html", "w") as file:
            file.write("<p>")
        page.browser.get(f"file://{file.name}")
        fetch("/without-a-policy")
        server.shutdown()
    same(paths, ["/without-a-policy"])


def test_a_diff_colours_what_rose_and_fell_and_can_show_the_base(page):
    page.open("two-ranges", script="""
        event cpu-clock period=1000000
        task t pid=1
        image i path=/bin/app
        symbol i main 0x401000 16
        symbol i fell 0x401100 16
        symbol i rose 0x401200 16
        slice 2026-03-01T10:00:00Z stacks=1
        count t i fell 3000 from=i:main+1
        count t i rose 1000 from=i:main+1
        slice 2026-03-01T10:00:10Z stacks=1
        count t i fell 2000 from=i:main+1
        count t i rose 2000 from=i:main+1
        """)
    page.everprof("diff", "--base-until", "2026-03-01T10:00:10Z", "--format", "html",
                  "-o", page.store + ".diff.html")
    page.browser.get(f"file://{page.store}.diff.html")
    same(page.rows()[0], ["+25.0 *", "25.0%", "50.0%", "100.00", "200.00", "rose", "app"])
    same(page.hover(2, 0.6)[:2],
         ["rose", "25.0% to 50.0% of the base's whole cost, with its callees"])
    rose, fell, main = (page.colour(*at, y=1) for at in ((2, 0.9), (2, 0.3), (1, 0.9)))
    same((rose[0] > rose[2], fell[0] < fell[2], main[0] == main[2]), (True, True, True))
    Select(page.find("widths")).select_by_visible_text("base")
    same(page.hover(2, 0.55)[0], "fell")


def test_a_cluster_page_names_the_straggler_in_words_and_in_both_plots(page):
    name = "</script><img src=x>"
    page.open("ranks", script=f"""
        event cpu-clock
        image i path=/bin/app
        symbol i '{name}' 0x401000 16
        slice 2026-03-01T10:00:00Z
        """ + "".join(f"task t pid={rank + 1} rank={rank}\n"
                      f"count t i 0x1000 {3000 if rank == 7 else 1000}\n" for rank in range(10)))
    path = page.store + ".cluster.html"
    page.everprof("cluster", "--format", "html", "-o", path, "--rank", "99", "--allow-empty")
    page.browser.get(f"file://{path}")
    same(page.text("title"), "There are no processes to compare.")
    page.everprof("cluster", "--format", "html", "-o", path)
    page.browser.get(f"file://{path}")
    assert "rank 7 takes 3.0 times as many samples" in page.text("groups")
    assert name in page.text("table") and name in page.text("up")
    same(page.browser.find_elements(By.TAG_NAME, "img"), [])
    for plot, from_right, from_top in ("scatter", 42, 32), ("tree", 38, 200):
        canvas = page.find(plot)
        page.browser.execute_script(
            "const [canvas, right, top] = arguments, box = canvas.getBoundingClientRect();"
            "canvas.dispatchEvent(new PointerEvent('pointermove',"
            "  {bubbles: true, clientX: box.right - right, clientY: box.top + top}))",
            canvas, from_right, from_top)
        same(page.find("tooltip").text.split("\n")[0], "rank 7")
