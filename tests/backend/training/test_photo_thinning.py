import numpy as np
import torch
from nerflab.backend.compute.launch import Device
from nerflab.backend.core.readers import read_dataset
from nerflab.backend.imaging.images import load_rgba8
from nerflab.backend.training.training_images import TrainingImages


def test_a_large_dataset_keeps_a_share_of_every_image_and_all_of_its_outline(trained_ball):
    scene, dataset, _ = trained_ball
    views = read_dataset(dataset).splits["train"]
    whole, thinned = (
        TrainingImages.load(Device(), views, True, most_pixels=n) for n in (1e9, 17_280)
    )
    assert thinned.places[:, 0].bincount().tolist() == [36] * 30  # a quarter of 12 x 12 tiles
    assert all(map(torch.equal, whole.coverage, thinned.coverage))
    camera, x, y = thinned.pixel_places(torch.arange(17_280)).T
    images = np.array([load_rgba8(view) for view in views])
    np.testing.assert_array_equal(thinned.colours.view(-1, 4), images[camera, y, x])
    points, _ = thinned.depth_points(1000)
    assert 500 < len(points) < 1500
    np.testing.assert_allclose(np.linalg.norm(points - scene.centre, axis=1), scene.radius, 1e-3)
