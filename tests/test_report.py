"""What `lwm eval` and `lwm report` say about failures, versions and winners, and how their page looks in a browser."""

import csv
import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT, lwm
from PIL import Image
from playwright.sync_api import sync_playwright

from lwm_gym.datasets.dataset import Dataset, Header, Labels
from lwm_gym.evaluation.episodes import Episode
from lwm_gym.evaluation.intervals import Estimate, p_value_by_clip, ratio_by_clip
from lwm_gym.evaluation.statistics import summarise
from lwm_gym.evaluation.task_sets import describe_dataset
from lwm_gym.report.comparison import agents_section, failures_sections
from lwm_gym.report.experiments import write_experiments
from lwm_gym.report.page import Media, Section, png, write_page
from lwm_gym.report.plots import Lines
from lwm_gym.report.tables import Table
from lwm_gym.report.videos import videos_section
from lwm_gym.report.wording import verdict
from lwm_gym.tasks.benchmark import Manifest

AGENT = """
import asyncio, sys
import numpy as np

class Unprintable(Exception):
    def __str__(self): raise TypeError

def fail(error): raise error

class Agent:
    def __init__(self, env): {build}
    def reset(self, seed=None): pass
    def act(self, observation): return {act}
"""
WORKS = "np.full(8, 0.1)"


@pytest.fixture
def evaluate(tmp_path, monkeypatch, actor_data):
    """Writes `mine.py`, runs `lwm eval` on it into `out`, and returns the exit status."""
    monkeypatch.chdir(tmp_path)

    def evaluate(act=WORKS, build="pass", agents="mine.py:Agent", tasks=1):
        (tmp_path / "mine.py").write_text(AGENT.format(act=act, build=build))
        return status("eval --out out --world-model sim --tasks", actor_data, "--num-tasks", tasks, "--agent", agents)

    return evaluate


def status(*words):
    try:
        lwm(*words)
    except SystemExit as stop:
        return stop.code
    return 0


def rows(folder):
    return json.loads((folder / "summary.json").read_text())["rows"]


@pytest.mark.parametrize(
    ("act", "failure"),
    [
        ("sys.exit()", "SystemExit: the agent called sys.exit(None)"),
        ("fail(asyncio.CancelledError('late'))", "CancelledError: late"),
        ("fail(Unprintable())", "Unprintable: "),
        ("fail(OSError(chr(0xDC80)))", r"OSError: \udc80"),
    ],
)
def test_whatever_an_agent_raises_is_a_failure_with_its_traceback(evaluate, tmp_path, capsys, act, failure):
    assert evaluate(act) == 1
    (path,) = tmp_path.glob("out/episodes/*/*.json")
    episode = json.loads(path.read_text())
    assert episode["failure"].startswith(failure)
    for text in (episode["traceback"], capsys.readouterr().err, (tmp_path / "out/report.html").read_text()):
        assert "line 13, in act" in text


def test_an_exit_while_the_agent_is_built_is_an_error(evaluate, tmp_path, capsys):
    assert evaluate(build="sys.exit(0)") == 1
    assert "line 11, in __init__" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_ctrl_c_stops_the_run_and_is_not_the_agents_failure(evaluate, tmp_path):
    assert evaluate("fail(KeyboardInterrupt())") == 130
    assert not list(tmp_path.glob("out/episodes/*/*.json"))


def test_the_report_has_an_agents_latest_version_and_the_last_commands_baseline(evaluate, tmp_path, capsys):
    out = tmp_path / "out"
    assert evaluate("1 / 0", agents="mine.py:Agent random") == 1
    assert evaluate(agents="unconditioned mine.py:Agent mine.py:Agent@waypoint") == 0
    assert [row["agent"] for row in rows(out)] == ["unconditioned", "mine.py:Agent", "standing still"]
    capsys.readouterr()
    assert status("report out") == 0
    assert [row["agent"] for row in rows(out)] == ["unconditioned", "mine.py:Agent", "random", "standing still"]
    said = capsys.readouterr().err
    assert "leaves out 1 earlier version" in said and "--retry-failed" not in said
    assert status("report out --all-versions") == 0
    assert {row["agent"]: row["failures"] for row in rows(out) if "mine" in row["agent"]} == {
        "mine.py:Agent": 0,
        "mine.py:Agent (earlier version 1)": 1,
    }
    evaluate("1 / 0")  # undoing the edit runs nothing, yet makes the old version the latest
    assert status("report out") == 1
    assert rows(out)[0]["failures"] == 1 and "with --retry-failed" in capsys.readouterr().err


def test_an_earlier_releases_folder_gives_the_newest_version_and_no_advice_that_is_refused(tmp_path, capsys):
    out = shutil.copytree(ROOT / "tests/stored/1/results", tmp_path / "out")
    (working,) = out.glob("episodes/cem*")
    broken = shutil.copytree(working, out / "episodes/broken")
    for path in broken.iterdir():
        path.write_text(json.dumps(json.loads(path.read_text()) | {"failure": "KeyError: 1"}))
        os.utime(path, (0, 0))
    assert status("report", out) == 0 and len(rows(out)) == 3
    assert (out / "report.html").read_text().count("There is no video") == 2
    for path in working.iterdir():
        os.utime(path, (0, 0))
    (broken / "0.json").touch()
    assert status("report", out) == 1
    said = capsys.readouterr().err
    assert "new --out folder" in said and "--retry-failed" not in said


def test_the_videos_stay_when_agents_have_finished_different_tasks(evaluate, tmp_path, actor_data):
    evaluate(agents="random", tasks=2)
    evaluate(tasks=6)
    lwm("report out")
    page = (tmp_path / "out/report.html").read_text()
    assert page.count("<video") == 3 and "only 2 of the 6 tasks" in page
    assert f"the dataset {actor_data}, in simulated homes" in page


def run_of(agent, finals, mode="waypoint", oracle=False, failed=()):
    """Episodes that start 1 m off, each in a clip of its own."""
    return [
        Episode(agent, mode, oracle, f"t{i}", f"c{i}", (1, 1, 1), (e, e, e), 0, 0, "Error: x" if i in failed else None)
        for i, e in enumerate(finals)
    ]


ERRORS = np.linspace(0.1, 0.9, 8)


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        # Their own intervals overlap widely; only the pairing shows the lead. 2 of the 256 sign flips are as extreme.
        (
            [run_of("a", ERRORS + 0.01), run_of("b", ERRORS)],
            '"b", with an MJE of 0.500 m. Its lead of 0.010 m [0.010, 0.010] over "a" is significant (p = 0.008).',
        ),
        ([run_of("a", ERRORS), run_of("b", ERRORS[::-1] + 0.01)], 'over "b" is not significant (p = 0.9'),
        ([run_of("a", [0.1, 0.2])], "not significant: the test needs tasks from at least 6"),
        ([run_of("a", [0.5] * 4 + [1] * 2)], "not significant (p = 0.125); the interval excludes zero"),
        ([run_of("a", [0.1])], 'lead of 0.900 m over "standing still" is not significant'),
        ([run_of("a", ERRORS + 1)], 'Best: "standing still"'),
        ([run_of("a", ERRORS), run_of("b", ERRORS)], 'Best: a tie between "a" and "b"'),
        ([run_of("a", ERRORS / 2, oracle=True), run_of("b", ERRORS)], 'Best without an oracle: "b"'),
        ([run_of("a", ERRORS, failed=[7])], '"a" failed in 1 of 8 tasks'),
    ],
)
def test_the_verdict(runs, expected):
    assert expected in verdict(summarise(runs))


def test_many_tasks_from_few_clips_are_not_significant():
    assert p_value_by_clip(np.ones(500), list("abcde") * 100) == pytest.approx(2 / 2**5)
    assert p_value_by_clip(np.ones(6), list("abcdef")) == pytest.approx(2 / 2**6)


def test_intervals_keep_the_figures_of_release_0_2():
    values = np.random.default_rng(1).random((2, 60))
    estimate = ratio_by_clip(values[0], values[1] + 1, [f"clip{i % 17}" for i in range(60)])
    assert estimate == pytest.approx((0.3558457591990376, 0.2942335784065572, 0.41582230283517074), abs=1e-12)


def test_readers_get_a_ranking_and_programs_the_order_that_they_gave():
    runs = [run_of("cem", ERRORS + 0.1), run_of("cem", ERRORS, "joint"), run_of("twin", ERRORS)]
    table = agents_section("agents", "", summarise(runs)).table
    ranking = [["cem (joint)", 1], ["twin", 1], ["cem (waypoint)", 3], ["standing still", 4]]
    assert [row[:2] for row in table.ranked().rows] == ranking
    assert [row["Rank"] for row in csv.DictReader(table.csv().splitlines())] == ["3", "1", "1", "4"]


@pytest.mark.parametrize(
    ("failed", "chosen", "text"),
    [
        ([], ["Best: task t0", "Median: task t2", "Worst: task t4"], "from 5 episodes"),
        ([0, 4], ["Best: task t1", "Median: task t2", "Worst: task t3"], "leaves out 2 episodes that failed"),
        ([0, 1, 2], ["Best: task t3", "Worst: task t4"], "leaves out 3"),
        ([0, 1, 2, 3], ["The only one: task t4"], "leaves out 4"),
        (range(5), [], "every episode of a, in waypoint mode, failed"),
    ],
)
def test_videos_are_of_episodes_that_did_not_fail(tmp_path, failed, chosen, text):
    for index in range(5):
        (tmp_path / str(index)).write_text(f"t{index}")
    section = videos_section(run_of("a", ERRORS[:5], failed=failed), lambda index: tmp_path / str(index))
    assert [item.caption.partition(".")[0] for item in section.media] == chosen and text in section.text
    assert [item.data.decode() for item in section.media] == [caption[-2:] for caption in chosen]


def test_a_video_that_cannot_be_made_says_why():
    def film(index):
        raise OSError("the disk is full")

    (video,) = videos_section(run_of("a", [0.1]), film).media
    assert "There is no video" in video.caption and "the disk is full" in video.caption


def test_the_task_set_is_called_simulated_or_the_benchmark_only_if_it_is(tmp_path, actor_data):
    recording = next(iter(Dataset(actor_data).recordings.values()))

    def described(labels):
        dataset = Dataset.create(tmp_path, Header(tasks=(("0", 3),)))
        dataset.recordings = {str(i): replace(recording, labels=label) for i, label in enumerate(labels)}
        return describe_dataset(dataset)

    entries = Manifest.load("val").tasks
    benchmark = [Labels(e.clip.split("/")[-1].removesuffix(".bvh"), "", "", e.sites["unseen"].home) for e in entries]
    assert described(benchmark) == "the planning benchmark's val split, in simulated homes (the unseen ones)"
    assert described(benchmark[:9]) == f"the dataset {tmp_path}, in simulated homes"
    assert described([Labels("walk", "", "")]) == f"the dataset {tmp_path}, of imported video"
    assert "partly in simulated homes" in described([*benchmark, Labels("walk", "", "")])


def test_reports_of_some_experiments_never_replace_each_other(tmp_path):
    def write(only, samples):
        sections = [Section(name, name, "", Table({"Samples": "d"}, [[samples]])) for name in only or ["main"]]
        return write_experiments(tmp_path, only, [], sections, {"samples": samples})

    jobs = [([], 64), (["main", "unseen"], 64), (["main", "subsets"], 64), (["main", "unseen"], 8), (["main"], 16)]
    pages = [write(*job) for job in jobs]
    assert len(set(pages)) == 5 and pages[:2] == [tmp_path / "report.html", tmp_path / "report-main-unseen.html"]
    for page, (_, samples) in zip(pages, jobs, strict=True):
        assert f"<dd>{samples}</dd>" in page.read_text()
        assert (page.parent / "tables/main.csv").read_text().split() == ["Samples", str(samples)]
    assert [write(*job) for job in jobs] == pages


LONG = [f"/projects/{'a_very_long_folder_name/' * 4}planner.py:Planner,samples={n}" for n in (16, 32)]
MARKUP = "_<b>$x^$ [1]</b>"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """A page with every kind of part, and awkward names."""
    runs = [run_of(name, ERRORS + 0.1 * i, failed=[i]) for i, name in enumerate([*LONG, MARKUP])]
    curve = [Estimate(0.5, 0.4, 0.6), Estimate(0.3, None, None)]
    orders = ([MARKUP, *LONG], ["Standing still", *LONG[::-1], MARKUP])
    plots = [Lines("Curves", dict.fromkeys(names, curve), [1, 2], "Iteration", "MJE (m)") for names in orders]
    picture = Media("A sheet", "image/png", png(Image.new("RGB", (1200, 200))))
    sections = [
        agents_section("agents", "Ranking", summarise(runs)),
        *failures_sections(runs),
        Section("curves", "Curves", "", plots=plots, media=[picture]),
    ]
    path = tmp_path_factory.mktemp("report") / "report.html"
    write_page(path, "Report", [LONG[0]], sections, {"tasks": LONG[0]})
    return path.as_uri()


# For each piece of text: its height on the screen, its colour, and the colour behind it.
TEXTS = """() => [...document.querySelectorAll('body *')]
  .filter(e => e.checkVisibility() && [...e.childNodes].some(n => n.nodeType == Node.TEXT_NODE && n.data.trim()))
  .filter(e => !e.matches('.marker'))
  .map(e => {
    const style = getComputedStyle(e), drawn = e instanceof SVGElement;
    let behind = e;
    while (getComputedStyle(behind).backgroundColor == 'rgba(0, 0, 0, 0)') behind = behind.parentElement;
    const scale = drawn ? Math.hypot(e.getScreenCTM().a, e.getScreenCTM().b) : 1;
    const colours = [drawn ? style.fill : style.color, getComputedStyle(behind).backgroundColor];
    return [parseFloat(style.fontSize) * scale, ...colours.map(colour => colour.match(/\\d+/g).map(Number))];
  })"""


def luminance(colour):
    return (np.array(colour) / 255) ** 2.2 @ [0.2126, 0.7152, 0.0722]


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("width", [390, 1280])
def test_the_page_can_be_read_at_any_width_and_in_either_scheme(browser, report, width, scheme):
    page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
    page.goto(report)
    page.locator("summary").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("svg text").count() > 8
    for size, ink, paper in page.evaluate(TEXTS):
        darker, lighter = sorted([luminance(ink), luminance(paper)])
        assert size >= 11 and (lighter + 0.05) / (darker + 0.05) >= 4.5
        assert (luminance(paper) < 0.1) == (scheme == "dark")
    first_row = page.locator("tbody tr").first
    figure = first_row.locator("td", has_text="0.500").first.bounding_box()
    assert figure["x"] + figure["width"] <= width  # the MJE needs no scrolling
    page.locator(".scroll").first.evaluate("table => table.scrollLeft = 1e4")
    name = first_row.locator("th").bounding_box()
    assert name["x"] >= 0 and name["width"] < width / 2


def test_an_agent_keeps_its_whole_name_and_its_colour_in_every_plot(browser, report):
    page = browser.new_page()
    page.goto(report)
    assert page.locator(".bar .name").all_inner_texts() == [*LONG, MARKUP, "standing still"]
    drawn = page.locator(".bar, .lines li").evaluate_all(
        """items => items.map(item => [
          item.querySelector('.name').innerText.toLowerCase(),
          getComputedStyle(item.querySelector('.fill, .marker')).color,
        ])"""
    )
    assert len(drawn) == 11 and len(set(map(tuple, drawn))) == len({colour for _, colour in drawn}) == 4
    for plot in page.locator(".lines").all():
        strokes = plot.locator("g[id^=line2d] > path").evaluate_all("all => all.map(e => getComputedStyle(e).stroke)")
        assert strokes == plot.locator(".marker").evaluate_all("all => all.map(e => getComputedStyle(e).color)")
    lengths = [bar.bounding_box()["width"] for bar in page.locator(".fill").all()]
    assert np.array(lengths) / lengths[-1] == pytest.approx([0.5, 0.6, 0.7, 1], abs=0.01)
