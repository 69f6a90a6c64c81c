"""A PIE policy in one graph: unscaled observations, history grouped by term, blurred depth along the ray, a GRU."""

import math

import torch
import torch.nn.functional as F
from pietwin_export import PIE_TERMS, Exporter, load_weights
from torch import nn
from toy_gym import ToyEnv, Walker, write_checkpoint

SIZES = [3, 3, 3, 12, 12, 12]


class Pie(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("spread", 1 + torch.rand(450))
        self.body, self.walker = nn.Linear(450, 16), Walker()
        self.eyes = nn.Sequential(nn.Conv2d(2, 8, 8, 6), nn.ELU(), nn.Conv2d(8, 16, 4, 3), nn.ELU())
        self.mixer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
        self.gru = nn.GRU(32, 128)
        self.heads = nn.ModuleDict({"speed": nn.Linear(128, 3), "feet": nn.Linear(128, 4), "map": nn.Linear(128, 8)})
        self.map_decoder, self.correction = nn.Linear(8, 12), nn.Linear(15, 12)

    def forward(self, proprio, proprio_history, depth_history, memory_h_in):
        seen = self.eyes(depth_history - 0.5).flatten(2).transpose(1, 2)
        tokens = self.mixer(torch.cat([self.body(proprio_history / self.spread)[:, None], seen], 1))
        state, memory_h_out = self.gru(torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)[None], memory_h_in)
        beliefs = torch.cat([head(state[0]) for head in self.heads.values()], 1)
        return self.walker(*proprio.split(SIZES, 1)) + 0.2 * self.correction(beliefs), memory_h_out


def prepare(image):
    reach = math.tan(math.radians(87 / 2)) / 53
    rows, columns = (reach * (torch.arange(size) + 0.5 - size / 2) for size in (60, 106))
    metres = -image * torch.sqrt(1 + rows[:, None] ** 2 + columns**2)
    metres = torch.where(metres.isinf(), torch.tensor(3.0), metres)[:, None, :, 10:-10]
    bell = torch.exp(-0.5 * torch.tensor([1.0, 0.0, 1.0]))
    kernel = torch.outer(bell, bell)[None, None] / bell.sum() ** 2
    return F.conv2d(F.pad(metres, [1] * 4, "replicate"), kernel).clip(0.05, 3) / 3


torch.manual_seed(0)
write_checkpoint(Pie(), "model_8000.pt")
env, model = ToyEnv(), load_weights(Pie(), "model_8000.pt", "model_state_dict")
latent = {}
model.heads["map"].register_forward_hook(lambda module, inputs, output: latent.update(z=output))


def act(observation, history, depth, memory):
    action, memory = model(observation, history, depth, memory)
    return {"action": action, "next_memory": memory, "height_map": model.map_decoder(latent["z"])}


estimates = {
    "velocity": {"module": "heads.speed"},
    "foot_clearance": {"module": "heads.feet", "scale": 0.6, "offset_m": 0},
    "height_map": {"scale": -5, "offset_m": 0},
}
export = Exporter(env, model, act, estimates=estimates, raw_depth=lambda: env.render()[0])
memory, past, frames = torch.zeros(1, 3, 128), [], []
while not export.done:
    terms = [env.base_ang_vel, env.projected_gravity, env.commands[:, :3], env.dof_pos - env.default, env.dof_vel]
    terms.append(env.actions)
    past = [*past[1:], terms] if past else [terms] * 10
    if env.episode_length_buf[0] % 5 == 0:
        frames = [*frames[1:], prepare(env.render())] if frames else [prepare(env.render())] * 2
    history = torch.cat([step[term] for term in range(6) for step in past], 1)
    outputs = export.act(observation=torch.cat(terms, 1), history=history, depth=torch.cat(frames, 1), memory=memory)
    memory = outputs["next_memory"]
    env.step(outputs["action"])
export.save(
    "one_network",
    terms=[{"name": name} for name in PIE_TERMS],
    observation={"history": {"group_by": "term"}},
    depth={
        "distance": "ray",
        "crop": {"left": 10, "right": 10},
        "blur": {"size": 3, "sigma": 1, "padding": "replicate"},
        "resize": "nearest",
        "output_range": [0.05 / 3, 1],
    },
)
