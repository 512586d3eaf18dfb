"""`lwm play`, in headless Chromium with real clicks."""

import io
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from test_recording import decode

from lwm_gym.cli.main import main

expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-c", "from lwm_gym.cli.main import main; main()", "play", "--port", str(port)]
    with subprocess.Popen(command) as server:
        while server.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.3)
        yield port
        server.kill()


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program).new_context(viewport={"width": 1400, "height": 1150})


def open_tab(browser, port, outside):
    tab = browser.new_page()
    tab.route(lambda url: "//127.0.0.1" not in url, lambda route: (outside.append(route.request.url), route.abort()))
    tab.goto(f"http://127.0.0.1:{port}")
    wait_for(tab, "Step 0")
    return tab


def wait_for(tab, status):
    expect(tab.get_by_label("Status")).to_have_value(re.compile(status))


def pixels(tab, name):
    source = tab.locator(f"#{name} img").get_attribute("src")
    return np.array(Image.open(io.BytesIO(tab.request.get(source).body())))


def changing(tab, name, act):
    before = tab.locator(f"#{name} img").get_attribute("src")
    act()
    expect(tab.locator(f"#{name} img")).not_to_have_attribute("src", before)
    return pixels(tab, name)


def test_a_visit(browser, port, tmp_path):
    outside, shots = [], os.environ.get("LWM_SCREENSHOTS", tmp_path)
    tab, other = (open_tab(browser, port, outside) for _ in range(2))
    tab.bring_to_front()

    def press(name):
        tab.get_by_role("button", name=name, exact=True).click()

    box = tab.locator("#view img").bounding_box()
    side = min(box["width"], box["height"])
    where = box["x"] + box["width"] / 2 + side / 4, box["y"] + box["height"] / 2 + side / 8
    placed = changing(tab, "view", lambda: tab.mouse.click(*where))
    assert placed[280, 336].tolist() == [255, 0, 0]
    press("Roll out")
    wait_for(tab, "Step 1")
    changing(tab, "panel", lambda: tab.get_by_role("slider").press("Home"))
    tab.screenshot(path=f"{shots}/rolled-out.png")
    assert np.array_equal(changing(tab, "view", lambda: press("Undo")), placed)

    tab.get_by_label("reproject").check()
    press("Plan")
    wait_for(tab, "Iteration")
    tab.screenshot(path=f"{shots}/searching.png")
    wait_for(tab, "Planned")
    press("Roll out")
    wait_for(tab, "Step 1")
    press("Make the video")
    with tab.expect_download() as download:
        tab.locator("#video a").click()
    assert len(decode(download.value.path())) == 9

    other.get_by_role("button", name="Undo").click()
    expect(other.get_by_text("there is no step to undo")).to_be_visible()

    Image.new("RGB", (300, 200), (0, 90, 200)).save(tmp_path / "blue.png")
    (tmp_path / "notes.txt").write_text("not a picture")
    tab.get_by_text("Your own pictures").click()
    for page_file in ("blue.png", "notes.txt"):
        tab.locator("input[type=file]").first.set_input_files(tmp_path / page_file)
        expect(tab.get_by_label(page_file).first).to_be_visible()
    press("Use these pictures")
    expect(tab.get_by_text(re.compile("notes.txt as a picture"))).to_be_visible()
    assert outside == []


def test_a_port_in_use(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit):
        main(["play", "--port", str(taken.getsockname()[1])])
    assert "choose another with --port" in capsys.readouterr().err
