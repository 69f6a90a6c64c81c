# Unitree Go2. It has no stock depth mount: the camera's pose is only where calibration starts.
format_version: 1
name: go2
model: go2/go2.xml
joints: [FL_hip_joint, FL_thigh_joint, FL_calf_joint, FR_hip_joint, FR_thigh_joint, FR_calf_joint,
         RL_hip_joint, RL_thigh_joint, RL_calf_joint, RR_hip_joint, RR_thigh_joint, RR_calf_joint]
stand_pose: [0, 0.8, -1.5]
torque_limit_nm: [23.7, 23.7, 45.43]
speed_limit_rads: [30.1, 30.1, 15.7]
imu_position_m: [-0.02557, 0, 0.04232]
camera_position_m: [0.33, 0, 0.08]
camera_rpy_deg: [0, 20, 0]
