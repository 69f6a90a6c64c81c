"""A PIE export in a controller's loop, with nothing but NumPy and ONNX Runtime.

Copy `Pie` into your controller and call `step` at 50 Hz. Run as a script, it walks a simulated Lite3 over a gap:

    python examples/run_policy.py policies/bundled/lite3_pie
"""

import os
import sys
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reads this when it is imported.

import numpy as np
import onnxruntime
import yaml


class Pie:
    """Make a new one for each attempt. Joints are in the order of the manifest's `joints`."""

    def __init__(self, folder):
        self.manifest = manifest = yaml.safe_load((Path(folder) / "policy.yaml").read_text())
        self.network = onnxruntime.InferenceSession(str(Path(folder) / manifest["network"]))
        self.default_pose = np.array(manifest["default_pose"])
        self.action, self.memory, self.steps = np.zeros(12), np.zeros((1, 256), np.float32), 0

    def step(self, gyro, gravity, command, joint_position, joint_velocity, depth_m):
        """Joint targets for the manifest's `kp` and `kd`. `depth_m` is the newest whole frame, with 0 for no data."""
        parts = gyro, gravity, command, joint_position - self.default_pose, joint_velocity, self.action
        terms = self.manifest["observation"]["terms"]
        observation = np.concatenate([np.multiply(part, term.get("scale", 1)) for part, term in zip(parts, terms)])  # noqa: B905
        if self.steps == 0:
            self.history, self.frames = [observation] * 10, [self.prepare(depth_m)] * 2
        elif self.steps % 5 == 0:
            self.frames = [self.frames[1], self.prepare(depth_m)]
        self.history, self.steps = [*self.history[1:], observation], self.steps + 1
        inputs = {"history": np.float32([self.history]), "depth": np.float32([self.frames]), "memory": self.memory}
        action, self.memory = self.network.run(["action", "next_memory"], inputs)
        self.action = action[0].clip(-self.manifest["action"]["clip"], self.manifest["action"]["clip"])
        return self.default_pose + self.manifest["action"]["scale"] * self.action

    def prepare(self, depth_m):
        rows = ((np.arange(48) + 0.5) * depth_m.shape[0] / 48).astype(int)
        columns = ((np.arange(64) + 0.5) * depth_m.shape[1] / 64).astype(int)
        image = depth_m[np.ix_(rows, columns)]
        return np.where(image > 0, np.minimum(image, 2), 2) / 2 - 0.5


def simulate(folder):
    from policies.runtime import load_policy
    from twin.controller import View
    from twin.parameters import batch
    from twin.robot import load_robot
    from twin.scene import Scene
    from twin.simulators.mujoco_batch import MujocoSimulator
    from twin.state import standing

    pie, robot = Pie(folder), load_robot("lite3")
    ground = Scene.slab((-2, 2), (-3, 3), (-2, 0)) + Scene.slab((2.5, 12), (-3, 3), (-2, 0))
    simulator = MujocoSimulator(robot, ground, 1, 0.005)
    simulator.configure(batch(load_policy(folder).nominal(robot), 1), pie.manifest["kp"], pie.manifest["kd"])
    simulator.reset(standing(robot, pie.default_pose[None]))
    for _ in range(250):
        state, depth = simulator.reading()[0], simulator.depth(View((240, 424), 424 / 240))[0]
        gravity, command = -state.world_from_base[2], [1.0, 0.0, 0.0]
        target = pie.step(state.angular_velocity, gravity, command, state.joint_position, state.joint_velocity, depth)
        simulator.advance(np.tile(target, (1, 4, 1)))
    x, _, z = state.position
    print(f"A 0.5 m gap began at x = 2 m. After 5 s the base is at x = {x:.2f} m, z = {z:.2f} m.")


if __name__ == "__main__":
    simulate(sys.argv[1])
