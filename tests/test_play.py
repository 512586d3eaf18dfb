"""`lwm play`, in headless Chromium with real clicks. Where a test needs a busy page, a `Gate` holds the search."""

import base64
import io
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import uvicorn
from official import save_peva
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from test_recording import decode

from lwm_gym.body.waypoints import COLOURS
from lwm_gym.cli.main import main
from lwm_gym.core.prior import Prior
from lwm_gym.play import server
from lwm_gym.play.session import Session
from lwm_gym.play.steps import SIZE, draw_frame

expect.set_options(timeout=90_000)
SMALL = {"image_size": 32, "device": "cpu"}


class Gate:
    """A cost at which each iteration of a search waits for a `release`."""

    def __init__(self):
        self.permits = threading.Semaphore(0)
        self.error = None

    def release(self, iterations):
        self.permits.release(iterations)

    def __call__(self, images, goal):
        if len(images) > 1:
            self.permits.acquire()
            if self.error:
                raise self.error
        return (images.float() - goal).abs().mean((1, 2, 3))


class Striding:
    """A policy that stands still, unless the pelvis has a waypoint: then it strides further than any room is long."""

    frames = 8
    context_frames = 1
    prior = Prior(mean=np.zeros(8), std=np.ones(8))

    def lift(self, context, actions, noise):
        joint_actions = actions.new_zeros(len(actions), self.frames, 48)
        joint_actions[actions[:, 0].abs() < 0.5, :, 0] = 1
        return joint_actions


class Page:
    def __init__(self, tab, port):
        self.tab = tab
        tab.goto(f"http://127.0.0.1:{port}")
        self.ready(0)

    def __getitem__(self, name):
        return self.tab.locator(f"#{name}")

    def ready(self, step):
        expect(self["status"]).to_have_text(f"Ready, at step {step}.")

    def press(self, *names):
        for name in names:
            self.tab.get_by_role("button", name=name, exact=True).click()

    def click(self, x, y):
        scale = self["view"].bounding_box()["width"] / SIZE
        self["view"].click(position={"x": x * scale, "y": y * scale})

    def pixels(self, name):
        """Of the picture that is on the screen."""
        self.tab.wait_for_function(
            "image => image.complete && image.getAttribute('src') === image.dataset.wanted",
            arg=self[name].element_handle(),
        )
        encoded = self[name].evaluate(
            """image => {
                const canvas = Object.assign(document.createElement("canvas"), {
                    width: image.naturalWidth, height: image.naturalHeight});
                canvas.getContext("2d").drawImage(image, 0, 0);
                return canvas.toDataURL().split(",")[1];
            }"""
        )
        return np.array(Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB"))

    def column(self, number):
        return self["steps"].locator(f"td:nth-child({number})")

    def model(self):
        return self["models"].locator("[aria-pressed=true]")


@contextmanager
def serving(port=0, **settings):
    with socket.create_server(("127.0.0.1", port)) as listener:
        running = uvicorn.Server(uvicorn.Config(server.make_app(0, **SMALL | settings), log_level="warning"))
        thread = threading.Thread(target=running.run, args=([listener],))
        port = listener.getsockname()[1]
        thread.start()
        try:
            yield port
        finally:
            running.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a tab. No page may have a script error, or ask another host for anything."""
    problems = []
    context = browser.new_context(viewport={"width": 1320, "height": 1000})
    context.set_default_timeout(90_000)
    context.on("weberror", lambda error: problems.append(error.error))
    context.route(
        lambda url: "//127.0.0.1" not in url, lambda route: (problems.append(route.request.url), route.abort())
    )
    yield lambda port: Page(context.new_page(), port)
    context.close()
    assert problems == []


@pytest.fixture
def gate():
    yield (gate := Gate())
    gate.release(1000)


@pytest.fixture
def port(gate):
    with serving(cost=gate) as port:
        yield port


def caption(panel, tile):
    """What stands beneath a tile."""
    return panel[328:, 296 * tile : 296 * (tile + 1)].astype(float)


def test_input_during_a_search_waits_its_turn_and_other_tabs_do_not(visit, port, gate):
    page = visit(port)
    start = page.pixels("view")
    page.press("Plan")
    gate.release(1)
    expect(page["status"]).to_contain_text("Searching in peva-mini: 1 of 6")
    expect(page["status"]).to_have_attribute("aria-busy", "true")
    assert (page.pixels("view") != start).any(-1).sum() > 1000  # the candidates

    page.press("reproject", "sim", "Clear", "Roll out", "Roll out", "Roll out", "Undo", "Undo")
    dots = [(100, 100), (200, 150), (300, 200), (400, 400)]
    for dot in dots:
        page.click(*dot)
    expect(page["waiting"]).to_contain_text("Switch to reproject, Switch to sim, Clear")
    expect(page["rings"].locator("i")).to_have_count(4)
    expect(page.model()).to_have_text("peva-mini")

    other = visit(port)
    other.press("Roll out")
    other.ready(1)

    page.press("Stop")
    gate.release(1000)
    page.ready(1)
    expect(page.model()).to_have_text("sim")
    expect(page.column(2)).to_have_text(["From the task (simulated)", "Drawn by sim"])
    view = page.pixels("view")
    assert tuple(tuple(view[y, x]) for x, y in dots) == COLOURS
    in_sim = Session(0, "sim", **SMALL)
    in_sim.roll_out()
    assert np.array_equal(view[:80], in_sim.view()[:80])
    assert not np.array_equal(view[:80], other.pixels("view")[:80])


def test_a_search_fails_stops_and_ends_visibly(visit, port, gate):
    page = visit(port)
    start = page.pixels("view")
    page.press("Plan")
    gate.release(1)
    expect(page["status"]).to_contain_text("1 of 6")
    page.press("peva-mini")  # waits behind the search; it still runs, and leaves the error on show
    gate.error = RuntimeError("<b>out of memory</b>")
    gate.release(1)
    page.ready(0)
    expect(page["errors"]).to_contain_text("Plan failed: RuntimeError: <b>out of memory</b>")
    assert np.array_equal(page.pixels("view"), start)

    gate.error = None
    page.press("Plan")
    with page.tab.expect_response("**/stop?*"):
        page.press("Stop")
    gate.release(1)
    expect(page["search"]).to_contain_text("Stopped early in peva-mini")
    expect(page["errors"]).to_be_hidden()
    assert not np.array_equal(page.pixels("view"), start)

    page.press("Plan")
    gate.release(6)
    expect(page["search"]).to_contain_text("Planned in peva-mini")


def test_scrubbing_and_the_video_follow_each_steps_model(visit, port):
    page = visit(port)
    page.press("Roll out", "reproject", "Roll out", "Make the video")
    with page.tab.expect_download() as download:
        page["video"].click()
    video = decode(download.value.path())
    last = page.pixels("panel")
    names = [caption(last, tile) for tile in (2, 0, 1)]  # the task, peva-mini and reproject
    nearest = [np.argmin([np.abs(caption(frame, 1) - name).mean() for name in names]) for frame in video]
    assert nearest == [0] + [1] * 8 + [2] * 8

    page["slider"].press("Home")
    expect(page["frame"]).to_have_value("1")
    first = page.pixels("panel")
    assert not np.array_equal(first, last)
    page["frame"].fill("")
    page["frame"].blur()
    expect(page["frame"]).to_have_value("1")
    page.press("Last frame")
    assert np.array_equal(page.pixels("panel"), last)
    page["frame"].fill("-3")
    assert np.array_equal(page.pixels("panel"), first)

    page.press("Undo")
    expect(page["video"]).to_be_hidden()
    expect(page.column(2).last).to_have_text("Drawn by peva-mini")
    expect(page.model()).to_have_text("reproject")
    page.press("Undo", "Undo")
    expect(page["errors"]).to_have_text("Undo failed: there is no step to undo")


def test_walking_into_furniture_shows_a_collision(visit):
    with serving(policy=Striding(), world_model="sim") as port:
        page = visit(port)
        page.press("Roll out")
        expect(page.column(5).last).to_have_text("no")
        expect(page["collision"]).to_be_hidden()
        page.click(100, 300)
        page.press("Roll out")
        expect(page["collision"]).to_be_visible()
        expect(page.column(5).last).to_have_text("yes")
        assert caption(page.pixels("panel"), 3).max() > 200
        page.press("Undo")
        page.ready(1)
        expect(page["collision"]).to_be_hidden()
        assert tuple(page.pixels("view")[300, 100]) == COLOURS[0]


def test_a_phone_scrolls_the_panel_and_not_the_page(visit, port):
    page = visit(port)
    page.tab.set_viewport_size({"width": 390, "height": 800})
    page.click(400, 400)
    expect(page["leaves"].locator("small").first).to_have_text("placed")
    assert tuple(page.pixels("view")[400, 400]) == COLOURS[0]
    status = page["status"].bounding_box()
    assert 0 < status["y"] + status["height"] - page["view"].bounding_box()["y"] < 800  # they fit on one screen
    assert page["panel"].bounding_box()["width"] > 800
    assert page.tab.evaluate("document.documentElement.scrollWidth") == 390


def test_uploads(visit, port, tmp_path):
    page = visit(port)
    Image.new("RGB", (300, 200), (0, 90, 200)).save(tmp_path / "blue.png")
    (tmp_path / "<i>notes.txt").write_text("not a picture")
    (tmp_path / "cut.png").write_bytes((tmp_path / "blue.png").read_bytes()[:200])
    (tmp_path / "empty.png").touch()
    with (tmp_path / "huge.png").open("wb") as file:
        file.truncate(65 * 2**20)

    def use(start, goal):
        page["start-file"].set_input_files(tmp_path / start)
        page["goal-file"].set_input_files([tmp_path / goal] if goal else [])
        page.press("Use these pictures")

    for start, goal, complaint in [
        ("blue.png", "<i>notes.txt", "failed: the goal picture, “<i>notes.txt”, is not a picture"),
        ("cut.png", "blue.png", "failed: the start picture, “cut.png”, is damaged"),
        ("empty.png", "blue.png", "failed: the start picture, “empty.png”, is not a picture"),
        ("huge.png", None, "“huge.png”, is larger than 64 MB; the goal picture is missing"),
    ]:
        use(start, goal)
        expect(page["upload-errors"]).to_contain_text(complaint)

    use("blue.png", "blue.png")
    page.press("sim")
    expect(page["errors"]).to_contain_text("Switch to sim failed: sim draws only simulated homes")
    page.press("Roll out")
    page.ready(1)
    expect(page.model()).to_have_text("peva-mini")
    expect(page.column(2)).to_have_text(["Your picture", "Drawn by peva-mini"])
    expect(page.column(4)).to_have_text(["unknown"] * 2)
    assert page.pixels("goal")[200, 200].tolist() == [0, 90, 200]


def test_a_tab_says_that_the_server_stopped_and_then_that_it_restarted(visit):
    with serving() as port:
        page = visit(port)
    expect(page["connection"]).to_contain_text("does not answer")
    expect(page["status"]).to_have_text("Not connected.")
    with serving(port):
        expect(page["connection"]).to_contain_text("restarted")
        with page.tab.expect_navigation():
            page.press("Start a new episode")
        page.ready(0)
        expect(page["connection"]).to_be_hidden()


def test_a_command_whose_reply_is_lost_runs_once(visit, port):
    page = visit(port)
    page.tab.route("**/commands", lambda route: (route.fetch(), route.abort()), times=1)
    with page.tab.expect_response("**/commands"):  # to its second sending
        page.press("Roll out")
    page.click(100, 100)
    expect(page["leaves"].locator("small").first).to_have_text("placed")
    assert page.column(1).count() == 2


def test_only_this_machines_page_is_served_and_old_tabs_make_room(visit, port, monkeypatch):
    monkeypatch.setattr(server, "MAX_TABS", 1)
    page = visit(port)
    for headers, status in (({"Origin": "http://127.0.0.1:1"}, 403), ({"Host": "elsewhere.invalid"}, 400)):
        assert page.tab.request.post(f"http://127.0.0.1:{port}/tabs", headers=headers).status == status
    visit(port)
    expect(page["connection"]).to_contain_text("too many tabs")


def test_the_command_with_an_official_checkpoint_and_a_cost_of_ones_own(visit, tmp_path, vae):
    checkpoint = save_peva(tmp_path, vae)
    (tmp_path / "own.py").write_text("def cost(images, goal):\n    return 0 * images.float().mean((1, 2, 3)) + 7\n")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--port", str(port), "--world-model", checkpoint, "--cost", f"{tmp_path}/own.py:cost", "--device", "cpu"]
    command = [sys.executable, "-m", "lwm_gym", "play", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any(f"http://127.0.0.1:{port}" in line for line in process.stderr)
            page = visit(port)
            expect(page["settings"]).to_contain_text("32 px")
            page.click(336, 400)
            expect(page["leaves"].locator("small")).to_have_text(["placed", "masked", "masked", "masked"])
            assert tuple(page.pixels("view")[400, 336]) == COLOURS[0]  # although this camera crops the view
            page.press("sim")
            expect(page["errors"]).to_contain_text("run lwm play --world-model sim")
            page.press("Roll out")
            page.ready(1)
            expect(page.column(2).last).to_have_text(f"Drawn by {checkpoint}")
            expect(page.column(3)).to_have_text(["7", "7"])
            page.press("Plan")
            expect(page["search"]).to_contain_text("Lowest cost in each iteration: 7")
        except BaseException:
            process.kill()
            raise
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]


def test_pictures_name_their_model_even_at_the_end_of_a_long_path():
    session = Session(0, "sim", **SMALL)
    stamps = []
    for name in ("a" * 200 + "/1.pth", "a" * 200 + "/2.pth"):
        session.world_model = name
        session.roll_out()
        step = session.steps[-1]
        stamps.append((session.view()[:28, 10:430], caption(draw_frame(step, 1), 1)))
    assert all(stamp[0, 0].max() < 30 for stamp in stamps[0])  # the caption's ground, and not the room
    assert not any(map(np.array_equal, *stamps))


@pytest.mark.parametrize(("options", "size"), [([], 224), (["--image-size", "48"], 48)])
def test_the_image_size(options, size, monkeypatch):
    apps = []
    monkeypatch.setattr(uvicorn.Server, "run", lambda self, sockets: apps.append(self.config.app))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    main(["play", "--port", str(port), "--device", "cpu", *options])
    assert apps[0].state.open_tab()._open_session().env.observation_space["image"].shape == (size, size, 3)


def test_only_suites_with_one_goal_can_be_played():
    assert Session(0, "sim", tasks="reach", **SMALL).env.task.name.startswith("reach")
    with pytest.raises(ValueError, match="choose one of look, reach"):
        Session(0, "sim", tasks="tour", **SMALL)


def test_a_port_in_use(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit):
        main(["play", "--port", str(taken.getsockname()[1])])
    assert "choose another with --port" in capsys.readouterr().err
