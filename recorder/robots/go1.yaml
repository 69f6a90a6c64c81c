# Unitree Go1. It has no stock depth mount: the camera's pose is only where calibration starts.
format_version: 1
name: go1
model: go1/go1.xml
joints: [FL_hip_joint, FL_thigh_joint, FL_calf_joint, FR_hip_joint, FR_thigh_joint, FR_calf_joint,
         RL_hip_joint, RL_thigh_joint, RL_calf_joint, RR_hip_joint, RR_thigh_joint, RR_calf_joint]
stand_pose: [0, 0.8, -1.5]
torque_limit_nm: [23.7, 23.7, 35.55]
speed_limit_rads: [30.1, 30.1, 20.06]
imu_position_m: [-0.016, -0.067, -0.006]
camera_position_m: [0.27, 0, 0.05]
camera_rpy_deg: [0, 20, 0]
