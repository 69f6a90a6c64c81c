from typing import get_args

import numpy as np
import pytest
import torch

from policies.depth import prepare_depth, view_of
from policies.pie import layout
from policies.pie.losses import ABLATED, estimator_losses
from policies.pie.network import MEMORY, Pie
from policies.training import camera, gpu_camera
from policies.training.lanes import Lane
from policies.training.randomization import default_ranges
from policies.training.recipe import Recipe
from policies.training.rollout import GAMMA, LAMBDA, advantages
from policies.training.task import Setup, Task
from twin.depth import as_d435i
from twin.parameters import nominal
from twin.ranges import plain_ranges
from twin.robot import load_robot
from twin.scene import Scene
from twin.state import State

ROBOT, DEPTH = load_robot("lite3"), layout.training_manifest().depth
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.set_num_threads(1)


def task_of(robots, ranges, field=(), preset="default"):
    setup = Setup(Recipe(robots=robots, ranges=ranges, steps=1, preset=preset), [0.7] * 4, list(field), True, (0,))
    return Task(setup, {name: np.zeros((robots, *shape), np.float32) for name, shape in setup.shapes().items()}, 0)


def mirrored(values, mirror):
    return values[..., abs(mirror) - 1] * np.sign(mirror)


@pytest.fixture(scope="module")
def shots():
    task, rng = task_of(24, plain_ranges(default_ranges(ROBOT, nominal(ROBOT)))), np.random.default_rng(0)
    task.world.simulator.batch.qpos[:, 0] = 0.6
    for _ in range(12):
        task.shared["action"][:] = rng.normal(0, 1, (24, 12)) + np.tile([0, 3, 0], 4) * (np.arange(12) < 6)
        task.step(0)
    return task.world.shots()


def on_device(shots):
    return camera.Shots(*(torch.tensor(part, dtype=torch.float32, device=DEVICE) for part in shots))


def test_the_gpu_camera_gives_the_frames_of_the_cpu_camera(shots):
    shots = shots._replace(lens=shots.lens * [1, 0, 0, 1])
    expected = prepare_depth(DEPTH, camera.photograph(shots, view_of(DEPTH), np.random.default_rng(0)))
    frames = gpu_camera.prepared_frames(on_device(shots)).cpu().numpy()
    assert expected.std() > 0.2 and (abs(frames - expected) > 1e-4).mean() < 1e-3


def test_the_gpu_camera_has_the_noise_and_holes_of_the_cpu_camera():
    wall, lens = np.ones((64, *layout.IMAGE), np.float32), np.tile([87, 0.2, 0.1, 0.1], (64, 1))
    ours = gpu_camera.as_d435i(torch.tensor(wall), torch.tensor(lens)).numpy()
    theirs = as_d435i(wall, dict(zip(camera.LENS, lens.T[..., None], strict=True)), np.random.default_rng(0))
    measures = (lambda x: (x == 0).mean(), lambda x: x[x > 0].std(), lambda x: (np.diff(x == 0)).mean())
    assert [measure(ours) for measure in measures] == pytest.approx([measure(theirs) for measure in measures], rel=0.05)


def test_mirrors_match_a_robot_that_really_moves_in_mirror_image():
    task, rng = task_of(2, {"armature_kgm2": [0.01, 0.01]}, preset="paper"), np.random.default_rng(1)
    lanes = [Lane(Scene.floor() + Scene.slab((0.8, 1.3), y, (0, 0.2)), [9.0], 2) for y in ((0.15, 1), (-1, -0.15))]
    world = task.world
    world.reset(np.arange(2), lanes, {name: values.copy() for name, values in world.parameters.items()})
    start = world.state
    position, quat = start.position[0] * [[1, 1, 1], [1, -1, 1]], start.quat_xyzw[0] * [[1, 1, 1, 1], [1, 1, -1, 1]]
    world.simulator.reset(State(position, quat, *np.zeros((2, 2, 3)), start.joint_position, start.joint_velocity))
    task.on_lane[:], task.speed[:], task.scan_shift[:], task.next_command_at[:] = True, 1, 0, np.inf
    for _ in range(4):
        action = rng.normal(0, 1, 12)
        task.shared["action"][:] = action, mirrored(action, layout.JOINT_MIRROR)
        task.step(1)
    one, other = task.shared["truth"]
    for name, place in layout.TRUTH.items():
        if not name.startswith("noisy"):
            assert mirrored(one, layout.TRUTH_MIRROR)[place] == pytest.approx(other[place], abs=0.06), name
    assert abs(one - other)[layout.TRUTH["height_map"]].max() > 0.15


def test_a_field_scene_is_mixed_in():
    task = task_of(64, {}, [Lane(Scene.floor(), [77.0])])
    assert 8 <= (task.world.goals[:, 0] == 77).sum() <= 26


def test_standing_still_under_a_command_fails_and_the_next_episode_starts_on_a_frame():
    task, failed_at = task_of(8, {"armature_kgm2": [0.01, 0.01]}), []
    for step in range(1, 101):
        task.step(1)
        failed_at += [step] * int(task.shared["outcome"][:, 2].sum())
        assert (task.time > 0).all() or step % layout.FRAME_STEPS == 0
    assert len(failed_at) >= 5 and min(failed_at) >= 80 and task.report()["endings"][3] == len(failed_at)


def test_advantages_stop_at_a_failure_but_keep_the_value_at_a_finish():
    reward, value = torch.ones(3, 2), torch.full((4, 2), 10.0)
    continues, finished = torch.tensor([[1.0, 1], [0, 0], [1, 1]]), torch.tensor([[0.0, 0], [0, 1], [0, 0]])
    usual, ends = 1 + GAMMA * 10 - 10, np.array([1 - 10, 1 + GAMMA * 10 - 10])
    expected = np.stack([usual + GAMMA * LAMBDA * ends, ends, [usual] * 2])
    assert advantages(reward, value, continues, finished).numpy() == pytest.approx(expected, abs=1e-5)


def sequence():
    torch.manual_seed(0)
    fresh = torch.tensor([[False, False], [False, True]])
    return torch.randn(10, 2, 10, 45), torch.rand(2, 2, 2, *layout.IMAGE) - 0.5, fresh, torch.randn(2, MEMORY)


def test_unrolling_equals_stepping():
    estimator, (history, depth, fresh, memory) = Pie().estimator, sequence()
    unrolled = estimator.unroll(history, depth, fresh, memory)
    for step in range(10):
        memory = memory * torch.tensor([[1], [step != 5]])
        memory = estimator.step(history[step], estimator.see(depth[step // 5]), memory)
        torch.testing.assert_close(unrolled[step], memory)


@pytest.mark.parametrize("ablation", [None, *get_args(layout.Ablation)])
def test_an_ablation_removes_its_loss_and_its_input(ablation):
    network, everywhere = Pie(ablation), torch.ones(10, 2)
    estimates = network.estimator.read(network.estimator.unroll(*sequence()))
    losses = estimator_losses(network, estimates, torch.randn(11, 2, layout.TRUTH_SIZE), everywhere, everywhere)
    five = {"velocity", "foot_clearance", "height_map", "next_observation", "latent_kl"}
    assert losses.keys() == five - {ABLATED.get(ablation)}
    observation = torch.randn(10, 2, 45)
    for name in ("velocity", "foot_clearance"):
        other = estimates._replace(**{name: getattr(estimates, name) + 1})
        unmoved = torch.equal(network.act(observation, other), network.act(observation, estimates))
        assert unmoved == (ABLATED.get(ablation) == name)
    assert network.actor[0].in_features == 100 + (45 if ablation == "predicted-observation" else 16)
