"""flamegraph: the data in the file, and the page in Chromium."""

import json
import random
import re
from collections import Counter
from xml.etree import ElementTree

import pytest

from builder import Elf, Event, Feature, Fields
from chromium import Chromium
from programs import (APP_BASE, LEAF, MAIN, NAMELESS, OTHER, WORK, profile, running, user_chain,
                      with_chains)
from sweep import sweep_allocations
from toolchain import need

pytestmark = pytest.mark.unlike_perf

HOSTILE = "</script><img src=x onerror=alert(1)>]]>&\"\\\uffff"
KERNEL = ["--kallsyms", "kallsyms"]
SVG = "{http://www.w3.org/2000/svg}"


def rows_of(packed, width):
    numbers = [sum(((ord(digit) - 63) & 31) << 5 * place for place, digit in enumerate(digits))
               for digits in re.findall(r"[_-~]*[?-^]", packed.replace("!", "\\"))]
    return list(zip(*[iter(numbers)] * width))


def data_of(page):
    return json.loads(re.search(r'id="data">([^<]*)<', page)[1])


def stacks_of(page):
    """The period of each stack, by its names with ';' between them."""
    data, paths, stacks, each = data_of(page), [], Counter(), 0
    for number, (distance, function) in enumerate(rows_of(data["nodes"], 2)):
        paths.append((paths[number - distance] + ";" if distance else "") + data["names"][function])
    for node, _, _, count, period in rows_of(data["cells"], 5):
        period = period - 1 if period else each * count
        stacks[paths[node]] += period
        each = period // count
    return stacks


def draw(perflite, source, *options, **streams):
    return perflite.succeed("flamegraph", source, "-o", "-", *options, **streams).out


def hostile_recording(folder):
    elf = Elf().function(HOSTILE, 0x1000, 0x100).write(folder / "<b>app")
    recording = running(elf, with_chains(name="<i>event"))
    recording.comm(100, "<img src=x>")
    recording.mmap(100, 0x1000, 0x1000, "/<img src=y onerror=alert(2)>")
    recording.sample(MAIN, chain=user_chain(MAIN))
    recording.sample(0x1010, chain=user_chain(0x1010))
    return recording


@pytest.mark.parametrize("options, expected", [
    ([], {"app;main;work;leaf": 40, "worker;main;work;helper": 25, "app;main;other;leaf": 20,
          "child;main;work": 11, "child;main;other;sys_read;copy_page": 4}),
    (["--comms", "child", "--max-stack", "2"],
     {"child;main;work": 11, "child;sys_read;copy_page": 4}),
    (["--symbols", "leaf", "--cpu", "1"], {"app;main;other;leaf": 20}),
    (["--dsos", "libhelp.so"], {"worker;main;work;helper": 25}),
])
def test_stacks(perflite, tmp_path, options, expected):
    assert stacks_of(draw(perflite, profile(tmp_path, chains=True), *KERNEL, *options)) == expected


def test_samples_that_are_not_the_start_of_their_chain(perflite, app):
    recording = running(app, with_chains())
    recording.sample(LEAF + 1, period=1, chain=user_chain(LEAF, MAIN))
    recording.sample(OTHER, period=2, chain=user_chain(LEAF, MAIN))
    recording.sample(NAMELESS, period=4, chain=[])
    assert stacks_of(draw(perflite, "-", input=recording.to_bytes(pipe=True))) == {
        "app;main;leaf": 1, "app;main;leaf;other": 2, "app;app": 4}


def test_files_and_formats(perflite, tmp_path):
    recording = profile(tmp_path, chains=False)
    assert perflite.succeed("flamegraph", recording).out == "Wrote flamegraph.html\n"
    assert perflite.succeed("flamegraph", recording, "-o", "a.SVG").out == ""
    assert (tmp_path / "flamegraph.html").read_text() == draw(perflite, recording)
    assert (tmp_path / "a.SVG").read_text() == draw(perflite, recording, "--format", "svg")


@pytest.mark.parametrize("options, words", [
    (["-o", "test.data"], ["test.data", "input"]),
    (["--diff", "old.data", "-o", "old.data"], ["old.data", "input"]),
    (["--diff", "absent"], ["absent", "No such file"]),
    (["--diff", "old.data"], ["old.data", "no samples of cpu-clock"]),
    (["--event", "cycles"], ["no samples of 'cycles'"]),
    (["--comms", "nobody"], ["test.data", "filters"]),
    (["--format", "png"], ["neither html nor svg"]),
    (["-o", "flamegraph.png"], [".svg, not .png"]),
    (["-o", "flamegraph.db"], ["'perflite export' writes sqlite"]),
])
def test_errors_leave_the_files_alone(perflite, tmp_path, app, options, words):
    old = running(app, Event(name="other"))
    old.sample(MAIN)
    old.write(tmp_path / "old.data")
    assert perflite.attempt("flamegraph", profile(tmp_path, chains=True), *options).fails(*words)
    assert (tmp_path / "old.data").read_bytes() == old.to_bytes()
    assert not list(tmp_path.glob("flamegraph.*"))


def test_the_still_picture(perflite, tmp_path):
    picture = ElementTree.fromstring(
        draw(perflite, profile(tmp_path, chains=True), "--format", "svg", "--comms", "app"))
    assert [(box[0].text, box.get("x"), box.get("y")) for box in picture.iter(SVG + "rect")
            if len(box)] == [
        ("app (100.00%)", "10.0", "40"), ("main (100.00%)", "10.0", "57"),
        ("other (33.33%)", "10.0", "74"), ("work (66.67%)", "403.3", "74"),
        ("leaf (66.67%)", "403.3", "91"), ("leaf (33.33%)", "10.0", "91")]


def test_hostile_names_stay_text(perflite, tmp_path):
    recording = hostile_recording(tmp_path)
    page = draw(perflite, recording, "--title", "</title><img>")
    assert "<img" not in page and page.count("</script>") == 2
    assert HOSTILE.replace("\uffff", "\ufffd") in data_of(page)["names"]
    picture = ElementTree.fromstring(draw(perflite, recording, "--format", "svg"))
    assert not [node for node in picture.iter() if node.tag.endswith("img")]
    assert any(node.text.startswith("</script><img") for node in picture.iter(SVG + "text"))


@pytest.mark.threaded
def test_too_many_stacks_are_thinned_alike_under_any_limit(perflite, tmp_path):
    elf, chance, expected = Elf(), random.Random(5), Counter()
    for number in range(200):
        elf.function(f"f{number}", 0x1000 + 16 * number, 16)
    recording = running(elf.write(tmp_path / "app"), with_chains())
    for _ in range(5000):
        root, period = chance.choice([0, 1, 1, 1]), chance.randrange(1, 100)
        chain = [APP_BASE + 0x1008 + 16 * function
                 for function in [*chance.choices(range(200), k=100), root]]
        recording.sample(chain[0], period=period, chain=user_chain(*chain))
        expected[f"f{root}"] += period
    path = recording.write(tmp_path / "large.data")
    page = draw(perflite, path, "--jobs", "3")
    assert page == draw(perflite, path, "--jobs", "1", "--max-memory", "32M")
    assert data_of(page)["isThinned"] and len(page) < 5_000_000
    stacks, roots = stacks_of(page), Counter()
    for stack, period in stacks.items():
        roots[stack.split(";")[1]] += period
    assert roots.total() == expected.total() and 1000 < len(stacks) < 4000
    assert roots["f0"] == pytest.approx(expected["f0"], rel=0.01)


def test_any_allocation_may_fail(perflite, tmp_path):
    profile(tmp_path, chains=True).write(tmp_path / "perf.data")
    sweep_allocations(perflite, tmp_path, ["flamegraph", "-o", "-", "--format", "svg", "--diff",
                                           "perf.data", "-i", "perf.data", *KERNEL], stride=3)


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    need("chromium")
    browser = Chromium(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture
def show(perflite, tmp_path, chromium):
    def open_page(recording=None, *options, name="page.html", theme="light"):
        recording = recording or profile(tmp_path, chains=True)
        perflite.succeed("flamegraph", recording, "-o", name, *options)
        chromium.open(tmp_path / name, theme)
        return chromium
    return open_page


def row_at(depth):
    return 19 * depth + 9


def details(page):
    return [page.text("#details-name"), *page.text("#details-figures").split(" \u00b7 ")]


def table(page):
    cells = page.texts("#rows td.figure, #rows .name")
    return list(zip(*[iter(cells)] * len(page.texts("#columns th"))))


def hue_at(page, across, depth):
    """Which of red, green and blue is clearly the strongest, or "grey"."""
    colour = page.evaluate(f"(c => [...c.getContext('2d').getImageData({across} * c.width, "
                           f"{19 * depth + 1}, 1, 1).data])(document.getElementById('graph'))")[:3]
    return "grey" if max(colour) - min(colour) < 25 else "rgb"[colour.index(max(colour))]


def pick(page, picker, start):
    page.evaluate(f"""(picker => {{
        picker.value = [...picker.options].find(o => o.text.startsWith('{start}')).value;
        picker.dispatchEvent(new Event('change'));
    }})(document.getElementById('{picker}'))""")


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["page.html", "page.svg"])
def test_page_points_zooms_and_needs_no_network(show, name):
    page = show(None, *KERNEL, name=name)
    assert page.text("#summary") == "5 samples of cpu-clock \u00b7 100 ns"
    page.mouse("mouseMoved", "#graph", 0.1, row_at(3))
    assert details(page) == ["other", "20.00%", "20 ns", "1 sample", "self 0.00%", "app"]
    assert [hue_at(page, 0.62, depth) for depth in (1, 3, 5)] == ["grey", "r", "b"]
    page.click("#graph", 0.62, row_at(1))
    page.mouse("mouseMoved", "#graph", 0.1, row_at(5))
    assert details(page) == ["copy_page", "4.00%", "4 ns", "1 sample", "self 4.00%",
                             "26.67% of the zoom", "[kernel.kallsyms]", "kernel"]
    assert len(page.happened("Network.requestWillBeSent")) == 1


@pytest.mark.heavy
def test_page_by_keyboard(show):
    page = show()
    page.press("ArrowDown", "ArrowRight", "ArrowDown", "ArrowDown")
    assert details(page)[:2] == ["work", "11.00%"]
    page.press("Enter", "ArrowLeft")
    assert details(page)[0] == "work"
    page.press("Backspace", "ArrowDown", "ArrowLeft")
    assert details(page)[:2] == ["other", "4.00%"]
    page.press("Escape", "i", "ArrowDown")
    assert details(page)[:2] == ["leaf", "60.00%"]
    page.press("ArrowDown", "ArrowRight")
    assert details(page)[:2] == ["other", "20.00%"]


@pytest.mark.heavy
@pytest.mark.parametrize("words, share, first", [
    ("WORK", "0.00%", "all"), ("wor", "76.00%", "work"), ("^(leaf|main)$", "100%", "main"),
    ("leaf|help", "85.00%", "leaf"), ("le(", "0.00%", "all")])
def test_page_search(show, words, share, first):
    page = show()
    page.press("/", *words, "Enter")
    assert (page.text("#matched"), details(page)[0]) == (f"{share} matched", first)
    page.press("Escape")
    assert page.text("#matched") == ""


@pytest.mark.heavy
def test_page_table_counts_recursion_once_and_sorts(show, app):
    recording = running(app, with_chains())
    recording.sample(LEAF, period=3, chain=user_chain(LEAF, WORK, WORK, MAIN))
    recording.sample(WORK, period=1, chain=user_chain(WORK, MAIN))
    recording.sample(OTHER, period=6, chain=user_chain(OTHER, MAIN))
    page = show(recording)
    assert table(page) == [("60.00%", "60.00%", "other"), ("30.00%", "30.00%", "leaf"),
                           ("10.00%", "40.00%", "work"), ("0.00%", "100%", "main")]
    for column, order in [(2, "mowl"), (2, "lwom"), (3, "lmow")]:
        page.click(f"th:nth-child({column}) button")
        assert "".join(row[-1][0] for row in table(page)) == order
    page.click("#rows tr:last-child")
    assert page.text("#matched") == "40.00% matched"


@pytest.mark.heavy
@pytest.mark.parametrize("header_has_times", [False, True])
def test_page_picks_threads_and_times(show, tmp_path, header_has_times):
    recording = profile(tmp_path, chains=True)
    if header_has_times:
        recording.features[Feature.SAMPLE_TIME] = Fields().u64(2_000_000_123, 2_400_000_123)
    page = show(recording)
    pick(page, "thread", "child (15.00%)")
    assert details(page)[2:4] == ["15 ns", "2 samples"]
    pick(page, "thread", "worker 100/101")
    assert table(page)[0] == ("100%", "100%", "helper")
    page.click("#reset")
    for kind, across in [("mousePressed", 0.6), ("mouseMoved", 0.2), ("mouseReleased", 0.2)]:
        page.mouse(kind, "#strip", across, 10)
    assert details(page)[2:4] == ["45 ns", "2 samples"]
    assert re.search(r"--time 2\.0[78]\d+,2\.24\d+", page.text("#range"))
    page.press(*["ArrowRight"] * 25, shift=True)
    assert details(page)[2:4] == ["56 ns", "3 samples"]


@pytest.mark.heavy
def test_page_picks_events(show, app):
    events = Event(name="clock"), Event(name="faults", config=2)
    recording = running(app, *events)
    recording.sample(LEAF, event=events[1], period=2500)
    recording.sample(MAIN, event=events[0], period=7)
    assert show(recording, "-e", "faults").text("#summary") == "1 sample of faults \u00b7 2.5k"
    page = show(recording)
    assert table(page) == [("100%", "100%", "main")]
    pick(page, "event", "faults")
    assert table(page) == [("100%", "100%", "leaf")]


@pytest.mark.heavy
def test_page_themes(show):
    def background():
        return page.evaluate("getComputedStyle(document.getElementById('app')).backgroundColor")

    page = show(theme="dark")
    assert background() == "rgb(21, 23, 28)"
    page.press("t")
    assert background() == "rgb(255, 255, 255)"


@pytest.mark.heavy
def test_page_compares_renamed_builds(show, tmp_path):
    def build(name, counts):
        elf = Elf()
        for number, function in enumerate(counts):
            elf.function(function, 0x1000 + 0x100 * number, 0x100)
        recording = running(elf.write(tmp_path / name))
        recording.comm(100, name)
        for number, count in enumerate(counts.values()):
            for _ in range(count):
                recording.sample(MAIN + 0x100 * number)
        return recording

    build("app-v1", {"a.isra.0": 100, "b": 400, "c": 300, "gone": 200}).write(tmp_path / "old")
    page = show(build("app-v2", {"a": 300, "b": 200, "c": 310}), "--diff", "old")
    assert [hue_at(page, across, 2) for across in (0.2, 0.5, 0.8)] == ["r", "b", "grey"]
    assert [(row[0], row[-1]) for row in table(page)] == [
        ("+20.00%", "a"), ("+1.00%", "c"), ("-20.00%", "b"), ("-20.00%", "gone")]
    assert page.evaluate("[...document.querySelectorAll('.figure')]"
                         ".every(cell => cell.scrollWidth <= cell.clientWidth)")
    page.mouse("mouseMoved", "#graph", 0.2, row_at(2))
    assert "was 100 ns: +200%" in details(page)
    page.click("#old-widths")
    page.click("#shares")
    page.mouse("mouseMoved", "#graph", 0.9, row_at(2))
    assert details(page)[0] == "gone" and "was 20.00%: gone" in details(page)


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["page.html", "page.svg"])
def test_page_shows_hostile_names_and_the_doctors_findings_as_text(show, tmp_path, name):
    page = show(hostile_recording(tmp_path), name=name)
    page.press("/", *"onerror=alert(1)", "Enter")
    assert details(page)[0] == HOSTILE.replace("\uffff", "\ufffd")
    assert "50.0% of the samples have no name" in page.text("#notes-summary")
    assert "/<img src=y onerror=alert(2)>" in page.texts("#notes code")
    assert page.texts("img, b, i") == [] and page.happened("Page.javascriptDialogOpening") == []
