# A hanging Go2 following joint sweeps (github.com/iit-DLSLab/sim2real-robot-identification), saved as NPZ.
format_version: 1
robot: go2
metadata: {base: fixed}
tables:
  - time: {column: time, unit: s}
    joint_order: "{FL,FR,RL,RR}_{hip,thigh,calf}_joint"
    joints:
      position: {columns: dof_pos, unit: rad}
      velocity: {columns: dof_vel, unit: rad/s}
    targets:
      position: {columns: des_dof_pos, unit: rad}
      velocity: {columns: des_dof_vel, unit: rad/s}
      kp: {columns: kp}
      kd: {columns: kd}
