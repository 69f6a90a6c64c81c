"""A vision network with an LSTM at 10 Hz and an actor at 50 Hz: right legs first, bicubic depth one frame late,
roll and pitch, constants and a clock, and a history of earlier observations that starts as zeros."""

import math

import torch
import torch.nn.functional as F
from pietwin_export import Exporter, load_weights
from torch import nn
from toy_gym import JOINTS, ToyEnv, Walker, write_checkpoint

RIGHT_FIRST = [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8]
WIDTH = 47


class Student(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(
            nn.Conv2d(1, 4, 5, 3), nn.MaxPool2d(3), nn.ELU(), nn.Flatten(), nn.Linear(216, 32)
        )
        self.lstm, self.state = nn.LSTM(32 + WIDTH, 32, batch_first=True), None
        self.estimator, self.walker = nn.Linear(4 * WIDTH, 9), Walker()
        self.correction = nn.Linear(32 + 9, 12)

    def encode(self, depth, proprio):
        latent, self.state = self.lstm(torch.cat([self.backbone(depth[:, None]), proprio], 1)[:, None], self.state)
        return latent[:, 0]

    def act(self, obs, latent):
        spin, (roll, pitch), zeros = obs[:, :3], obs[:, 3:5].unbind(1), 0 * obs[:, :1]
        gravity = torch.stack([pitch.sin(), -roll.sin() * pitch.cos(), -roll.cos() * pitch.cos()], 1)
        angle, rate, action = (obs[:, start : start + 12][:, RIGHT_FIRST] for start in (9, 21, 33))
        command = torch.cat([obs[:, 7:8], zeros, obs[:, 8:9]], 1)
        walk = self.walker(spin / 0.25, gravity, command, angle, rate / 0.05, action)[:, RIGHT_FIRST]
        return walk + 0.2 * self.correction(torch.cat([latent, self.estimator(obs[:, WIDTH:])], 1))


def prepare(image):
    metres = -image[:, None, :-2, 4:-4].clip(-3, -0.05)
    return (F.interpolate(metres, (58, 87), mode="bicubic")[:, 0] - 0.05) / 2.95 - 0.5


def observe(env):
    clock = 2 * math.pi * env.time / 0.6
    joints = [part[:, RIGHT_FIRST] for part in (env.dof_pos - env.default, 0.05 * env.dof_vel, env.actions)]
    head = [0.25 * env.base_ang_vel, env.roll[:, None], env.pitch[:, None], torch.tensor([[1.0, 0.0]] * 3)]
    return torch.cat([*head, env.commands[:, [0, 2]], *joints, clock.sin(), clock.cos()], 1)


torch.manual_seed(0)
write_checkpoint(Student(), "model_5000.pt")
env, model = ToyEnv(), load_weights(Student(), "model_5000.pt", "model_state_dict")


def see(depth, observation, memory_h, memory_c):
    model.state = memory_h, memory_c
    return {
        "latent": model.encode(depth, observation),
        "next_memory_h": model.state[0],
        "next_memory_c": model.state[1],
    }


def act(observation, history, latent):
    return {"action": model.act(torch.cat([observation, history], 1), latent)}


estimates = {"velocity": {"module": "estimator", "slice": [0, 3], "scale": 0.5}}
export = Exporter(env, model, act, see, estimates, raw_depth=lambda: env.render()[0])
memory, history, late = [torch.zeros(1, 3, 32)] * 2, torch.zeros(3, 4, WIDTH), prepare(env.render())
while not export.done:
    observation = observe(env)
    if env.episode_length_buf[0] % 5 == 0:
        seen = export.see(depth=late, observation=observation, memory_h=memory[0], memory_c=memory[1])
        memory, late = [seen["next_memory_h"], seen["next_memory_c"]], prepare(env.render())
    action = export.act(observation=observation, history=history.flatten(1), latent=seen["latent"])["action"]
    history = torch.cat([history[:, 1:], observation[:, None]], 1)
    env.step(action[:, RIGHT_FIRST])
export.save(
    "two_networks",
    terms=[
        "angular_velocity",
        "roll_pitch",
        {"name": "constant", "value": [1, 0]},
        {"name": "command", "components": [0, 2]},
        "joint_position",
        "joint_velocity",
        "last_action",
        {"name": "clock", "period_s": 0.6},
    ],
    joints=[JOINTS[index] for index in RIGHT_FIRST],
    observation={"history": {"includes_current": False, "start": "zeros"}},
    depth={
        "crop": {"bottom": 2, "left": 4, "right": 4},
        "resize": "bicubic",
        "output_range": [-0.5, 0.5],
        "delay_frames": 1,
    },
)
