import numpy as np
from nerflab.backend.compute.cameras import camera_row, pixel_at
from nerflab.backend.core.camera import Camera


def test_a_point_has_its_cameras_pixel_unless_the_lens_folds_it_back():
    camera = Camera(64, 48, 80.0, 80.0, 30.0, 25.0, np.eye(4), (-0.3, 0.0, 0.01, -0.01, 0.0))
    table, folded = np.array([camera_row(camera, np.zeros(3))], np.float32), 0
    for x, y in np.random.default_rng(0).uniform(-2, 2, (2000, 2)):
        u, v, exists = pixel_at(table, 0, x, y)
        pixel = camera.project(np.array([x, -y, -1]))[0]
        np.testing.assert_allclose([u, v], pixel, atol=1e-3)
        if 0 <= u < 64 and 0 <= v < 48:
            is_its_ray = np.allclose(camera.unproject(pixel, np.ones(())), [x, -y, -1], atol=1e-3)
            assert exists == is_its_ray
            folded += not exists
    assert folded > 20
