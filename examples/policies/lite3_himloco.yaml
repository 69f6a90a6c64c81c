# The HIMLoco walking policy in github.com/fan-ziqi/rl_sar, policy/lite3/himloco/policy_6_11.pt (Apache-2.0).
# Put that file beside this one. It is TorchScript, so commands need --allow-torchscript.
format_version: 1
name: lite3_himloco
robot: lite3
network: policy_6_11.pt
rate_hz: 50
joints: [FL_HipX_joint, FL_HipY_joint, FL_Knee_joint, FR_HipX_joint, FR_HipY_joint, FR_Knee_joint,
         HL_HipX_joint, HL_HipY_joint, HL_Knee_joint, HR_HipX_joint, HR_HipY_joint, HR_Knee_joint]
default_pose: [-0.1, -0.8, 1.5, 0.1, -0.8, 1.5, -0.1, -0.8, 1.5, 0.1, -0.8, 1.5]
kp: 40
kd: 1
action: {output: output, scale: 0.25, clip: 100}
observation:
  input: obs_history
  terms:
    - {name: command, scale: [2, 2, 0.25]}
    - {name: angular_velocity, scale: 0.25}
    - {name: gravity}
    - {name: joint_position}
    - {name: joint_velocity, scale: 0.05}
    - {name: last_action}
  clip: 100
  history: {length: 6, order: newest_first}
estimates:
  velocity: {output: estimator, slice: [0, 3], scale: 0.5}  # trained on twice the velocity
