"""A legged_gym environment's attributes and order of events, around toy physics. It runs on Python 3.8."""
# ruff: noqa: B905, RUF007, RUF012

import math
import sys

import onnx
import torch
from onnx.numpy_helper import to_array

JOINTS = [f"{leg}_{part}_joint" for leg in ("FL", "FR", "HL", "HR") for part in ("HipX", "HipY", "Knee")]


class Config:
    class init_state:
        default_joint_angles = dict(zip(JOINTS, [0.0, -0.65, 1.3] * 4))

    class control:
        stiffness, damping = {"joint": 30.0, "Knee": 32.0}, {"joint": 1.0}
        action_scale, decimation = 0.25, 4

    class asset:
        name, armature = "lite3", 0.01

    class sim:
        dt = 0.005

    class noise:
        add_noise = False

    class normalization:
        clip_observations, clip_actions = 100.0, 1.2

        class obs_scales:
            lin_vel, ang_vel, dof_pos, dof_vel = 2.0, 0.25, 1.0, 0.05

    class commands:
        class ranges:
            lin_vel_x, lin_vel_y, ang_vel_yaw = (0, 1.5), (0, 0), (-1.2, 1.2)

    class terrain:
        static_friction = 1.0
        measured_points_x, measured_points_y = (-0.2, 0.0, 0.2, 0.4), (-0.1, 0.0, 0.1)

    class domain_rand:
        randomize_friction, friction_range = True, (0.2, 1.2)
        randomize_base_mass, added_mass_range = True, (-1, 2)
        randomize_gravity = True

    class depth:
        position, angle, horizontal_fov = (0.255, 0, 0.072), (15, 25), 87
        near_clip, far_clip = 0.05, 3.0


class ToyEnv:
    """Joints are masses on the drives' springs. The base and the view follow made-up curves."""

    def __init__(self, count=3):
        self.cfg, self.dof_names, self.dt = Config(), JOINTS, 0.02
        self.default = torch.tensor([0.0, -0.65, 1.3] * 4)
        self.dof_pos, self.dof_vel = self.default + 0.1 * torch.randn(count, 12), torch.zeros(count, 12)
        self.episode_length_buf, self.phase = torch.zeros(count, dtype=torch.long), 6 * torch.rand(count, 1)
        self.actions = torch.zeros(count, 12)
        self._move_base()

    def _compute_torques(self, actions):
        kp = torch.tensor([30.0, 30.0, 32.0] * 4)
        return (kp * (0.25 * actions + self.default - self.dof_pos) - self.dof_vel).clip(-20, 20)

    def step(self, actions):
        self.actions = actions.clip(-1.2, 1.2)
        for _ in range(4):
            self.dof_vel = self.dof_vel + 0.005 * self._compute_torques(self.actions) / 0.05
            self.dof_pos = self.dof_pos + 0.005 * self.dof_vel
        self.episode_length_buf += 1
        self._move_base()

    def _move_base(self):
        self.time = self.episode_length_buf[:, None] * self.dt
        waves = torch.sin((self.time + self.phase) * torch.arange(2.0, 13.0))
        self.roll, self.pitch = 0.2 * waves[:, 0], 0.2 * waves[:, 1]
        down = [self.pitch.sin(), -self.roll.sin() * self.pitch.cos(), -self.roll.cos() * self.pitch.cos()]
        self.projected_gravity, self.base_ang_vel = torch.stack(down, 1), waves[:, 2:5]
        self.base_lin_vel, self.commands = 0.5 * waves[:, 5:8], 0.4 + 0.4 * waves[:, 7:]

    def render(self):
        """As Isaac Gym gives it: negative metres along the optical axis, and minus infinity for a miss."""
        row, column = torch.meshgrid(torch.arange(60.0), torch.arange(106.0), indexing="ij")
        shift = (4 * self.time + self.phase)[..., None]
        metres = 1.8 + 1.5 * torch.sin(row / 7 + shift) * torch.cos(column / 11) + 0.2 * ((row + 2 * column) % 5 > 2)
        return -torch.where(metres > 3.2, torch.tensor(math.inf), metres)


class Walker(torch.nn.Module):
    """The layers of the vendor's policy, so that a test policy can walk without being trained."""

    def __init__(self):
        super().__init__()
        sizes = [45, 512, 256, 128, 12]
        layers = [part for pair in zip(sizes, sizes[1:]) for part in (torch.nn.Linear(*pair), torch.nn.ELU())]
        self.layers = torch.nn.Sequential(*layers[:-1])
        self.register_buffer("narrow_hips", torch.tensor([0.5, 1.0, 1.0] * 4))

    def forward(self, spin, gravity, command, angle, rate, action):
        terms = [0.25 * spin, gravity, command, angle, 0.05 * rate, action / self.narrow_hips]
        return self.layers(torch.cat(terms, 1)) * self.narrow_hips


def write_checkpoint(model, path):
    """What training would have left: the state dict beside an optimizer's."""
    graph = onnx.load(sys.argv[1]).graph
    weights = {tensor.name: torch.tensor(to_array(tensor)) for tensor in graph.initializer}
    names = [name for node in graph.node for name in node.input if name in weights]
    for parameter, name in zip(model.walker.parameters(), names):
        parameter.data = weights[name]
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    torch.save(
        {"model_state_dict": model.state_dict(), "optimizer_state_dict": optimizer.state_dict(), "iter": 9}, path
    )
