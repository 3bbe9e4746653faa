"""Reports of real runs, in headless Chromium."""

import shutil

import pytest

import sparkseq as ss
from tests.report import corpus

pytestmark = pytest.mark.slow

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

# Boxes and lines of text that reach past the window, even where an ancestor hides the excess.
OUTSIDE = """() => {
    const outside = box => box.right > innerWidth || box.left < 0, range = document.createRange();
    return [...document.querySelectorAll('main *')].filter(element => {
        range.selectNodeContents(element);
        return outside(element.getBoundingClientRect()) || outside(range.getBoundingClientRect());
    }).map(element => element.outerHTML.slice(0, 80));
}"""
LEFT_EDGES = """(element, places) => places.map(place => {
    const range = document.createRange();
    range.setStart(element.firstChild, place);
    range.setEnd(element.firstChild, place + 1);
    return range.getBoundingClientRect().left;
})"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def tab(browser):
    with browser.new_context(offline=True) as context:
        yield context.new_page()


def show(tab, root, width=1280):
    tab.set_viewport_size({"width": width, "height": 800})
    tab.goto((root / "report.html").as_uri())
    tab.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")


def sample(tab, text):
    return tab.locator(".samples .text").get_by_text(text, exact=True)


def test_nothing_is_requested_and_a_script_in_the_corpus_stays_text(tab, messy):
    requests, messages = [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: messages.append(message.text))
    show(tab, messy)
    assert requests == [tab.url]
    assert messages == []  # whatever the policy had refused would be told here
    assert tab.title() == f"{corpus.DATASET} · sparkseq report"
    assert tab.locator("script, img, a").count() == 0
    assert sample(tab, corpus.SCRIPT).is_visible()


def test_the_policy_would_stop_markup_that_got_through(tab, messy, tmp_path):
    page = (messy / "report.html").read_text("utf-8").replace("<main>", f"<main>{corpus.SCRIPT}")
    (tmp_path / "report.html").write_text(page, "utf-8")
    failures = []
    tab.on("requestfailed", lambda request: failures.append(request.failure))
    show(tab, tmp_path)
    assert tab.locator("script").count() == 1
    assert tab.title() != "ran"
    assert failures == ["csp"]


@pytest.mark.parametrize("width", [375, 1280])
def test_nothing_overflows(tab, example, messy, width):
    for root in (example, messy):
        show(tab, root, width)
        assert tab.evaluate("document.documentElement.scrollWidth") == width
        assert tab.evaluate(OUTSIDE) == []


def test_each_script_runs_in_its_own_direction(tab, messy):
    show(tab, messy)
    arabic, japanese = sample(tab, corpus.ARABIC), sample(tab, corpus.JAPANESE)
    tag, first, last, stop = arabic.evaluate(LEFT_EDGES, [2, 6, *range(len(corpus.ARABIC))[-2:]])
    assert tag > first > last > stop
    pieces = arabic.locator("xpath=following-sibling::p/span")
    assert pieces.nth(0).bounding_box()["x"] > pieces.nth(1).bounding_box()["x"]
    first, second = japanese.evaluate(LEFT_EDGES, [0, 1])
    assert first < second
    assert japanese.get_attribute("lang") == "ja"
    assert sample(tab, corpus.CHINESE).get_attribute("lang") != "ja"


def test_light_and_dark(tab, example):
    show(tab, example)
    for scheme, is_light in (("light", True), ("dark", False)):
        tab.emulate_media(color_scheme=scheme)
        ink, paper = tab.evaluate(
            "['color', 'backgroundColor'].map(name => +getComputedStyle(document.body)[name].match(/\\d+/))"
        )
        assert (paper - ink if is_light else ink - paper) > 180


def test_inside_a_notebook_s_frame(tab, messy):
    tab.set_viewport_size({"width": 600, "height": 800})
    tab.set_content(ss.load(messy)._repr_html_())
    frame = tab.frame_locator("iframe")
    assert frame.locator("main").evaluate("main => getComputedStyle(main).maxWidth") != "none"
    assert not frame.locator(".reason .example").first.is_visible()
    frame.locator("summary").first.click()
    assert frame.locator(".reason .example").first.is_visible()
