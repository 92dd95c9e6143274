"""Which runs get the slower field with the higher ceiling."""

from dataclasses import replace

import pytest
from nerflab.backend.compute.launch import Device
from nerflab.backend.core.readers import read_dataset
from nerflab.backend.methods.fast.checkpoint import load_field
from nerflab.backend.methods.fast.config import Config
from nerflab.backend.methods.fast.trainer import FastTrainer
from nerflab.backend.training.interface import Budget
from nerflab.backend.training.training_images import TrainingImages

CPU, EAGER = Device(2), Config(batch=1024, long_from=(50_000, 1.0))


@pytest.fixture(scope="module")
def images(ball_scene, tmp_path_factory):
    views = read_dataset(ball_scene().write(tmp_path_factory.mktemp("ball"))).splits["train"]
    return TrainingImages.load(CPU, views, False)


def test_only_an_object_with_rays_to_spare_gets_it(images):
    def hidden(images, steps):
        return FastTrainer(CPU, images, Budget(0, steps), 0, config=EAGER).field.hidden

    assert hidden(images, 100) == 128
    assert hidden(images, 10) == hidden(replace(images, is_whole_scene=True), 100) == 64


def test_it_is_saved_as_it_renders_and_trains_on_briefly(images, tmp_path):
    trainer, camera = FastTrainer(CPU, images, Budget(0, 100), 0, config=EAGER), images.cameras[0]
    list(trainer.steps())
    trainer.save(tmp_path / "model")
    before, field = trainer.field.render(camera), load_field(tmp_path / "model", CPU)
    assert before.opacity.max() > 0.9
    assert abs(field.render(camera).opacity - before.opacity).mean() < 0.01
    resumed = FastTrainer(CPU, images, Budget(0, 2), 0, field)
    list(resumed.steps())
    assert resumed.field.marching == trainer.field.marching
    assert abs(resumed.field.render(camera).opacity - before.opacity).mean() < 0.03
