# A Go2 under a learned policy (github.com/Teddy-Liao/walk-these-ways-go2), saved as CSV.
# The torques_* columns are left out: the logger computed them, and no sensor measured them.
format_version: 1
robot: go2
tables:
  - time: {column: time, unit: s}
    joint_order: "{FL,FR,RL,RR}_{hip,thigh,calf}_joint"
    joints:
      position: {columns: "joint_pos_{FL,FR,RL,RR}_{hip,thigh,calf}", unit: rad}
      velocity: {columns: "joint_vel_{FL,FR,RL,RR}_{hip,thigh,calf}", unit: rad/s}
    imu:
      orientation: {columns: [roll, pitch, yaw], order: rpy, unit: rad}
    targets:
      shift_s: -0.02  # a row's target was sent one step before its state was read
      position: {columns: "joint_pos_target_{FL,FR,RL,RR}_{hip,thigh,calf}", unit: rad}
      kp: {value: 20}
      kd: {value: 0.5}
    policy:
      shift_s: -0.02
      command: {columns: "cmd_{vx,vy,wz}"}
      action: {columns: "action_{FL,FR,RL,RR}_{hip,thigh,calf}"}
