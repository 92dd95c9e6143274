"""The page, opened from its file in headless Chromium."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
from nerflab import api
from nerflab.backend.evaluation import report
from nerflab.backend.imaging.images import read_rgba8
from PIL import Image

pytest.importorskip("playwright")

from playwright.sync_api import expect, sync_playwright

MARKUP = "=1+1 <img src=x onerror=alert(1)> {{7}} &amp; \"é' <!--<script>"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, run, tmp_path):
    """Opens a copy that lies alone. No test may cause an error or a request for anything else."""
    page, trouble = browser.new_page(), []
    copy = tmp_path / "sent.html"
    allowed = ("data:", copy.as_uri())
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda sent: sent.url.startswith(allowed) or trouble.append(sent.url))

    def opened():
        shutil.copy(run / "compare/test/report.html", copy)
        page.goto(copy.as_uri())
        return page

    yield opened
    page.close()
    assert not trouble


@pytest.fixture
def methods(run, add_run, tmp_path):
    return api.compare(run, with_runs=[add_run(tmp_path / "faded")])["methods"]


def colour_at(page, x, y=0.5):
    shot = Image.open(io.BytesIO(page.locator("#stage").screenshot())).convert("RGB")
    return np.array(shot.getpixel((int(x * shot.width), int(y * shot.height))))


def test_the_wipe_shows_truth_on_the_left_and_the_result_on_the_right(show, methods, run):
    page = show()
    page.select_option("#rank-method", label="fast (faded)")
    view = min(methods["fast (faded)"]["views"], key=lambda view: view["psnr"])
    truth, result = (read_rgba8(run / "compare/test" / view[k]) for k in ("truth", "image"))
    x = 18.5 / 32
    np.testing.assert_allclose(colour_at(page, x, x), result[18, 18, :3], atol=3)
    page.locator("#wipe").press("End")
    np.testing.assert_allclose(colour_at(page, x, x), truth[18, 18, :3], atol=3)

    box = page.locator("#stage").bounding_box()
    page.mouse.move(box["x"] + 0.8 * box["width"], box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.2 * box["width"], box["y"] + box["height"] / 2)
    page.mouse.up()
    expect(page.locator("#wipe")).to_have_value("20")
    assert list(colour_at(page, 0.45)) == [255] * 3  # the half that the result lacks

    page.select_option("#zoom", "8")
    assert list(colour_at(page, 0.9)) != [255] * 3
    for _ in range(10):
        page.locator("#stage").press("ArrowUp")
        page.locator("#stage").press("ArrowRight")
    assert list(colour_at(page, 0.9)) == [255] * 3  # an empty corner


def test_views_come_worst_first_and_switch_by_keyboard(show, methods):
    page, faded = show(), methods["fast (faded)"]
    expect(page.locator("#summary tbody tr").nth(1)).to_contain_text(f"{faded['psnr']:.2f} dB")
    page.select_option("#rank-method", label="fast (faded)")
    for title, key, sign in [("PSNR", "psnr", 1), ("FLIP", "flip", -1)]:
        page.select_option("#rank-score", label=title)
        names = [view["name"] for view in sorted(faded["views"], key=lambda v: sign * v[key])]
        expect(page.locator("#views .name")).to_have_text(names)
    page.locator("#rank-method").press("Tab")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#caption")).to_have_text(names[1])

    page.get_by_title("Show Uncertainty of fast (faded)").press("Enter")
    expect(page.locator("#right-tag")).to_have_text("fast (faded): Uncertainty")
    expect(page.locator("#legend")).to_contain_text("5% of the depth")
    assert colour_at(page, 0.55).sum() > colour_at(page, 0.98, 0.98).sum()
    page.select_option("#right", label="fast (run)")
    expect(page.locator("#right-tag")).to_have_text("fast (run) (no uncertainty map)")
    expect(page.locator("#curves circle")).to_have_count(3)


def test_light_dark_and_narrow(show, methods):
    page = show()
    page.set_viewport_size({"width": 320, "height": 600})
    assert page.evaluate("document.documentElement.scrollWidth") == 320

    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.get_by_role("button", name="Light or dark").click()
    assert background() == light


def test_names_stay_text_and_paths_stay_private(show, run, add_run, dataset, tmp_path):
    document = json.loads((dataset / "transforms_test.json").read_text())
    document["frames"][0]["file_path"] = f"test/{MARKUP}"
    (dataset / "transforms_test.json").write_text(json.dumps(document))
    (dataset / "test/r_0.png").rename(dataset / f"test/{MARKUP}.png")
    (dataset / "train/r_0.png").unlink()  # for a warning that holds a path
    result = api.compare(run, with_runs=[add_run(tmp_path / MARKUP)])
    name = result["methods"]["fast"]["views"][0]["name"]
    page = show()
    expect(page.locator("#summary tbody th").nth(1)).to_have_text(f"fast ({MARKUP})")
    assert "&amp;" in name
    expect(page.locator("#sheet h3").nth(1)).to_have_text(f"fast ({MARKUP})")
    assert name in page.locator("#views .name").all_text_contents()
    assert tmp_path.name not in page.content()

    with page.expect_download() as download:
        page.get_by_role("link", name="views.csv").click()
    text = download.value.path().read_bytes()
    assert text == (run / "compare/test/views.csv").read_bytes()
    assert next(csv.DictReader(io.StringIO(text.decode())))["view"] == f"'{name}"


def test_a_full_page_keeps_the_worst_pictures_and_every_score(show, run, monkeypatch):
    path = run / "compare/test/report.html"
    monkeypatch.setattr(report, "PAGE_BYTES", 0)
    api.compare(run)
    monkeypatch.setattr(report, "PAGE_BYTES", path.stat().st_size + 4000)
    api.compare(run)
    assert path.stat().st_size <= report.PAGE_BYTES
    page = show()
    expect(page.locator("#stage")).to_be_visible()
    expect(page.locator("#views label")).to_have_count(5)
    page.locator("#views label:not(:has(img))").first.click()
    expect(page.locator("#caption")).to_contain_text("no room")
    expect(page.locator("#sheet")).to_contain_text("PSNR")
