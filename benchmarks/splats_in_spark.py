"""Scores a splat PLY against a dataset's test views, by Spark in Chromium and by our renderer.

    npm install --prefix FOLDER @sparkjsdev/spark three
    python benchmarks/splats_in_spark.py SPLATS.ply DATASET FOLDER [--views N]

DATASET may be a run too, whose split is then used. Its lenses must have no distortion.
"""

import argparse
import base64
import io
import shutil
from pathlib import Path

import numpy as np
from nerflab import api
from nerflab.backend.core.readers import read_dataset
from nerflab.backend.core.run import RECORD_FILE, Run
from nerflab.backend.core.spacing import some_of
from nerflab.backend.imaging.truth import Truth
from PIL import Image
from playwright.sync_api import sync_playwright

SITE = "http://spark.invalid/"  # every request is answered from the disk
PAGE = """<script type="importmap">{"imports": {
  "three": "/three/build/three.module.js", "three/addons/": "/three/examples/jsm/"
}}</script>"""
LOAD = """async () => {
  const THREE = await import("three");
  const {SparkRenderer, SplatMesh} = await import("/@sparkjsdev/spark/dist/spark.module.js");
  const renderer = new THREE.WebGLRenderer({preserveDrawingBuffer: true});
  const spark = new SparkRenderer({
    renderer, autoUpdate: false, accumExtSplats: true, sortRadial: false,
    preBlurAmount: 0.3, blurAmount: 0, maxStdDev: 3.33, maxPixelRadius: 4096,
  });
  const splats = new SplatMesh({url: "/splats.ply", extSplats: true});
  await splats.initialized;
  const scene = new THREE.Scene().add(spark, splats), camera = new THREE.PerspectiveCamera();
  renderer.setClearColor(0xffffff);
  window.draw = async ([pose, width, height, fx, fy, cx, cy]) => {
    const near = 0.01, [x, y] = [near / fx, near / fy];
    new THREE.Matrix4(...pose).decompose(camera.position, camera.quaternion, camera.scale);
    camera.updateMatrixWorld();
    camera.projectionMatrix.makePerspective(
      -cx * x, (width - cx) * x, cy * y, (cy - height) * y, near, 1e6
    );
    renderer.setSize(width, height);
    for (const _ of [0, 1]) {  // a frame shows the order that was sorted after the last
      await spark.update({scene, camera});
      renderer.render(scene, camera);
    }
    return renderer.domElement.toDataURL().split(",")[1];
  };
}"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("splats", "dataset", "folder"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--views", type=int, default=25)
    options = parser.parse_args()
    is_run = (options.dataset / RECORD_FILE).is_file()
    dataset = Run.open(options.dataset).read_dataset() if is_run else read_dataset(options.dataset)
    views, ours, scores = dataset.splits["test"], api.open_run(options.splats), []

    def answer(route):
        if not (name := route.request.url.removeprefix(SITE)):
            return route.fulfill(body=PAGE, content_type="text/html")
        module = options.folder / "node_modules" / name
        return route.fulfill(path=options.splats if name == "splats.ply" else module)

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.route(f"{SITE}**", answer)
        page.goto(SITE)
        page.evaluate(LOAD)
        for view in (views[index] for index in some_of(len(views), options.views)):
            c = view.camera
            given = [c.camera_to_world.ravel().tolist(), c.width, c.height, c.fx, c.fy, c.cx, c.cy]
            png = base64.b64decode(page.evaluate("given => draw(given)", given))
            pictures = np.array(Image.open(io.BytesIO(png)).convert("RGBA")), ours.render(c).rgba
            scores.append([Truth.of(view).psnr(each) for each in pictures])
    print("{} views: Spark {:.2f} dB, ours {:.2f} dB".format(len(scores), *np.mean(scores, axis=0)))


if __name__ == "__main__":
    main()
