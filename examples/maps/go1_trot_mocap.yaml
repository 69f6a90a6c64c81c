# A Go1 trot from the Cerberus 2.0 data set, as SEROW exports it (github.com/mrsp/serow, test/data/go1.csv).
format_version: 1
robot: go1
tables:
  - time: {column: Time(s), unit: s}
    joint_order: "{FR,FL,RR,RL}_{hip,thigh,calf}_joint"
    foot_order: [FR, FL, RR, RL]
    joints:
      position: {columns: "JointPos{FR,FL,RR,RL}_{hip,thigh,calf}", unit: rad}
    imu:
      gyro: {columns: "BaseW{x,y,z}", unit: rad/s}
      accel: {columns: "BaseA{x,y,z}", unit: m/s^2}
    foot_force:
      force: {columns: "{FR,FL,RR,RL}_Force"}  # raw sensor counts
