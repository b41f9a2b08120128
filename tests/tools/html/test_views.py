"""Finding one's way in the exported pages: the URL, the search, scrolling, sizes and themes."""
import json

from selenium.webdriver import Keys

from test_driver import AXIS_LEFT, ROW_HEIGHT, same

HALVES = ("--base-until", "2026-03-01T10:00:10Z")
APP = """event cpu-clock period=1000000
task t pid=1 app=/bin/app
image i path=/bin/app
symbol i main 0x401000 16
""" + "".join(f"symbol i f{n:02} {0x401100 + 16 * n} 16\n" for n in range(60))
# 60 functions, of which the first doubles and the last goes.
MANY = APP + "".join(
    f"slice 2026-03-01T10:00:{side}0Z stacks=1\n" + "".join(
        f"count t i f{n:02} {200 if side and n == 0 else 100} from=i:main+1\n"
        for n in range(60 - side)) for side in (0, 1))
# Each level of a deep stack has its own name, and a second process has a shallow one.
LADDER = APP + f"""task u pid=2 app=/bin/flat
slice 2026-03-01T10:00:00Z stacks=1
count t i f59 90 from={",".join(f"i:f{n:02}+1" for n in range(59))}
count u i main 10
"""
# 8 groups of 5 ranks, each of which spends its time in 5 functions of its own.
RANKS = APP + "slice 2026-03-01T10:00:00Z\n" + "".join(
    f"task t pid={rank + 1} rank={rank}\n" + "".join(
        f"count t i f{rank // 5 * 5 + n:02} {1000 + rank}\n" for n in range(5))
    for rank in range(40))


def open_cluster(page, **size):
    page.open("eight-groups", "--groups", "8", script=RANKS, command="cluster", **size)


def seen(page):
    return [page.text("range"), page.text("matched"), page.find("search").get_attribute("value"),
            page.hover(1, 0.1), page.rows()]


def test_a_reload_keeps_the_view_and_back_undoes_one_choice_at_a_time(page):
    page.open("stacks")
    views = [seen(page)]
    for choose in (lambda: page.drag(0.3, 0.7), lambda: page.at_frame(1, 0.9).click().perform(),
                   lambda: page.find("search").send_keys("sched"), lambda: page.click("invert"),
                   lambda: page.press("tabs", "Images"), lambda: page.press("table", "Image")):
        choose()
        views.append(seen(page))
        assert views[-1] != views[-2]
    page.browser.refresh()
    while len(views) > 1:
        same(seen(page), views.pop())
        page.back()
    same(seen(page), views[0])


def test_nonsense_in_the_url_gives_the_usual_view(page):
    page.open("stacks")
    usual = page.rows()
    page.visit(page.browser.current_url +
               "#range=9-1&zoom=x.y&table=__proto__&sort=99&rows=-5&event=x&only=x&stack=%&tall")
    page.browser.refresh()
    same(page.rows(), usual)


def test_diff_and_cluster_keep_their_views_in_the_url(page):
    page.open("many", *HALVES, script=MANY, command="diff")
    page.at_frame(2, 0.01).click().perform()
    page.choose("widths", "base")
    page.search("f0")
    page.browser.refresh()
    same((page.hover(2, 0.9)[0], page.hover(2, 0.9)[-1], len(page.rows())),
         ("f00", "Drawn at the base side's width", 10))
    open_cluster(page)
    usual = page.find("up").get_attribute("value")
    page.choose("up", "All samples")
    page.browser.refresh()
    same(page.find("up").get_attribute("value"), "All samples")
    page.back()
    same(page.find("up").get_attribute("value"), usual)


def test_a_search_lists_callers_and_callees_with_their_shares(page):
    page.open("stacks")
    page.search("memcpy")
    same(page.texts("#callers li"), ["66.7%parse", "33.3%write"])
    same(page.texts("#callees li"), ["100.0%(its own code)"])
    page.press("callers", "parse")
    same(page.text("matched"), "55.0% matched (550 samples)")
    same(page.texts("#callers li"), ["100.0%main"])
    same(page.texts("#callees li"), ["81.8%(its own code)", "18.2%memcpy"])


def test_upside_down_the_graph_goes_from_what_ran_to_its_callers(page):
    page.open("stacks")
    page.click("invert")
    same(page.hover(1, 0.1)[:2], ["parse", "Self 45.0%: 450 samples, 4.5 s of CPU time"])
    page.at_frame(1, 0.7).click().perform()
    same([page.hover(depth, 0.1)[0] for depth in range(1, 6)],
         ["memcpy", "parse", "parse", "main", "app"])
    same(page.hover(2, 0.9)[:2],
         ["write", "Through this caller 5.0%: 50 samples, 500 ms of CPU time"])
    page.click("unzoom")
    page.search("parse")
    same([page.hover(depth, 0.99)[:2] for depth in (1, 2)],
         [["parse", "Matched 55.0%: 550 samples, 5.5 s of CPU time"],
          ["main", "Through this caller 55.0%: 550 samples, 5.5 s of CPU time"]])


def test_a_clicked_row_writes_a_query_that_gives_the_same_when_typed(page):
    page.open("namesakes", script="""event cpu-clock
task t pid=1 app=/bin/app
image a path=/bin/app
symbol a io 0x401000 16
symbol a session 0x401100 16
symbol a main 0x401200 16
image b path=/lib/b.so
symbol b io 0x401000 16
slice 2026-03-01T10:00:00Z stacks=1
count t a io 5 from=a:main+1
count t b io 2 from=a:main+1
count t a session 60 from=a:main+1
count t a main 33
""")
    page.press("table", "io")
    query = page.find("search").get_attribute("value")
    same((query, page.text("matched")), ('"io" in "/bin/app"', "5.0% matched (5 samples)"))
    same(page.texts(".marked .name, .marked .detail"), ["io", "app"])
    same(page.search(query), "5.0% matched (5 samples)")
    same(page.search("io"), "67.0% matched (67 samples)")
    same([(row[0], row[4]) for row in page.rows()],
         [("60.0%", "session"), ("5.0%", "io"), ("2.0%", "io")])
    same(page.text("row-count"), "3 matching rows, out of 4")


def test_a_search_gives_its_share_of_the_zoomed_frame_too(page):
    page.open("stacks")
    page.at_frame(1, 0.9).click().perform()
    same(page.search("schedule"), "8.0% matched (80 samples) in all, 40.0% of the zoomed frame")
    same(page.text("table-remark"), "The tables do not follow the zoom.")


def test_the_wheel_passes_over_the_graph_and_a_chosen_process_is_in_view(page):
    page.open("ladder", script=LADDER, height=600)
    page.find("flame").send_keys(Keys.DOWN * 61)
    page.browser.execute_script("scrollTo(0, 0)")
    page.wheel("flame", 100, 50, 400)
    page.press("tabs", "Processes")
    page.press("table", "u")
    page.until(lambda: page.find("flame").size["height"] == 3 * ROW_HEIGHT)
    assert page.browser.execute_script("return arguments[0].getBoundingClientRect().top >= 0",
                                       page.find("flame"))
    same([page.hover(depth, 0.5)[0] for depth in range(3)], ["all", "flat", "main"])


def test_the_zoom_outlasts_a_drag_that_begins_where_its_frame_is_not(page):
    page.open("stacks")
    page.at_frame(1, 0.9).click().perform()
    page.drag(0.1, 0.7)
    same(page.hover(1, 0.1)[:2], ["db", "Total 25.0%: 200 samples, 2 s of CPU time"])
    page.drag(0.1, 0.15)
    assert "no samples here" in page.text("frame")
    page.click("whole-range")
    same(page.hover(1, 0.1)[0], "db")


def test_no_page_hides_a_column_in_a_narrow_window(page):
    def headings():
        return page.browser.execute_script(
            "return [...document.querySelectorAll('#table th')]"
            ".filter((cell) => cell.clientWidth > 40).map((cell) => cell.textContent)")

    page.open("stacks", width=700)
    same(headings(), ["Self", "Samples", "Total", "Samples", "Symbol", "Image"])
    page.press("tabs", "Processes")
    same(headings(), ["Share", "Samples", "PID", "Process", "Program"])
    page.open("many", *HALVES, script=MANY, command="diff", width=700)
    same(headings(), ["Points", "Base", "New", "Base CPU ms/s", "New CPU ms/s", "Symbol", "Image"])
    open_cluster(page, width=700)
    same(headings(), ["F-ratio", *(f"Group {n + 1}" for n in range(8)), "Function", "Image"])


def test_the_tables_of_diff_and_cluster_can_be_read_to_their_ends(page):
    page.open("many", *HALVES, script=MANY, command="diff")
    same(page.text("more-count"), "25 of 60 rows")
    page.click("more")
    same({row[5]: row[3:5] for row in page.rows()}, {
        row["symbol"]: [f"{row[side]['cpu'] * 1000:.2f}" for side in ("base", "new")]
        for row in json.loads(page.everprof("diff", *HALVES, "--format", "json"))["rows"]})
    page.open("many", *HALVES, "--top", "20", command="diff")
    assert "the first 20 of 60 rows" in page.text("table-remark")
    open_cluster(page)
    same(page.text("more-count"), "25 of 40 rows")
    page.click("more")
    same(len(page.rows()), 40)


def test_the_figures_are_of_the_frame_that_is_shown_now(page):
    page.open("ladder", script=LADDER, height=800)
    page.click("tall")
    page.browser.execute_script("scrollTo(0, 0)")
    assert page.wheel("flame", 100, 2.5 * ROW_HEIGHT, 30 * ROW_HEIGHT).startswith("f00")
    page.until(lambda: page.text("tooltip").startswith("f30"))

    page.open("many", *HALVES, script=MANY, command="diff")
    page.choose("widths", "base")
    page.at_frame(2, 0.995).click().perform()
    assert page.text("frame").startswith("f59")
    page.find("widths").send_keys(Keys.UP)
    assert "no samples here" in page.text("frame") and page.text("tooltip").startswith("f58")


def contrast(first, second):
    def luminance(colour):
        linear = [part / 3294.6 if part <= 10 else ((part / 255 + 0.055) / 1.055) ** 2.4
                  for part in colour]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    darker, lighter = sorted([luminance(first), luminance(second)])
    return lighter / darker


def faint_pairs(page):
    """Of every text and what is behind it, and of what is drawn on frames of every colour."""
    pairs = page.browser.execute_script("""
        const pixel = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
        const rgb = (colour) => {
          pixel.fillStyle = colour;
          pixel.fillRect(0, 0, 1, 1);
          return [...pixel.getImageData(0, 0, 1, 1).data].slice(0, 3);
        };
        const pairs = new Map(), add = (...pair) => pairs.set(`${pair}`, pair.map(rgb));
        for (const element of document.querySelectorAll('body :not(script, option, :disabled)')) {
          if (![...element.childNodes].some((node) => node.data?.trim())) continue;
          let behind = element;
          while (getComputedStyle(behind).backgroundColor === 'rgba(0, 0, 0, 0)') {
            behind = behind.parentElement;
          }
          add(getComputedStyle(element).color, getComputedStyle(behind).backgroundColor);
        }
        add(themeValue('text'), themeValue('match'));
        const hasFrames = document.getElementById('flame');
        for (const shade of hasFrames ? [...Object.values(FRAME_KINDS), INLINED] : []) {
          for (const name of 'abcdefghijklmnop') {
            const frame = colourOf(shade, Number(themeValue('frames')), name);
            for (const ink of ['text', 'underline']) add(themeValue(ink), frame);
          }
        }
        return [...pairs.values()]""")
    assert len(pairs) > 3
    return [pair for pair in pairs if contrast(*pair) < 4.5]


def test_text_labels_and_underlines_have_enough_contrast_in_both_themes(page):
    for show in (lambda: page.open("stacks") or page.search('"memcpy"'), lambda: open_cluster(page),
                 lambda: page.open("many", *HALVES, script=MANY, command="diff")):
        show()
        for _ in range(2):
            same(faint_pairs(page), [])
            page.click("theme")


def test_a_range_across_midnight_names_both_days(page):
    page.open("midnight", script=APP + "".join(
        f"slice 2026-03-{start}Z stacks=1\ncount t i main {samples}\n" for start, samples in
        (("01T23:59:40", 1), ("01T23:59:50", 2), ("02T00:00:00", 4), ("02T00:00:10", 8))))
    page.drag(0.3, 0.7)
    assert page.text("range").startswith(
        "2026-03-01 23:59:50 to 2026-03-02 00:00:10 (20 s): 6 samples")
    page.drag(0.9, 0.95)
    assert page.text("range").startswith("2026-03-02 00:00:10 to 00:00:20 (10 s): 8 samples")


def test_the_timeline_is_stacked_by_owner_and_its_legend_narrows_the_page(page):
    page.open("stacks")
    same(page.texts("#series li"), ["app.service", "db.service"])
    x = AXIS_LEFT + 0.4 * (page.find("timeline").size["width"] - AXIS_LEFT)
    page.point("timeline", x, 40).perform()
    same(page.texts("#tooltip div")[1:],
         ["0.27 CPUs in use", "0.15 app.service", "0.12 db.service"])
    same(page.browser.execute_script(
        "const pixel = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});"
        "return [70, 30].map((y) => {"
        "  pixel.drawImage(arguments[0], -arguments[1], -y);"
        "  return `rgb(${pixel.getImageData(0, 0, 1, 1).data.slice(0, 3).join(', ')})` })",
        page.find("timeline"), round(x)),
        page.browser.execute_script("return [...document.querySelectorAll('#series i')]"
                                    ".map((swatch) => swatch.style.backgroundColor)"))
    page.choose("stack", "command")
    page.press("series", "db")
    page.agrees_with_report("--unit", "db.service")
