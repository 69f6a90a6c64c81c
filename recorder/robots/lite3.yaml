# DEEP Robotics Lite3. Limits are the URDF's; sensor poses are the manual's and the Pro's stock camera mount.
format_version: 1
name: lite3
model: lite3/urdf/Lite3.urdf
joints: [FL_HipX_joint, FL_HipY_joint, FL_Knee_joint, FR_HipX_joint, FR_HipY_joint, FR_Knee_joint,
         HL_HipX_joint, HL_HipY_joint, HL_Knee_joint, HR_HipX_joint, HR_HipY_joint, HR_Knee_joint]
stand_pose: [0, -0.65, 1.3]
torque_limit_nm: [24, 24, 36]
speed_limit_rads: [26.2, 26.2, 17.3]
imu_position_m: [0.05, 0, 0]
camera_position_m: [0.25489, 0, 0.07249]
camera_rpy_deg: [0, 20, 0]
