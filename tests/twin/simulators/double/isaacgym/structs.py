"""Isaac Gym's plain types, with its defaults. Like the real ones, they refuse an unknown attribute."""

import copy
from collections import namedtuple

import numpy as np

SIM_PHYSX, SIM_FLEX = 0, 1
UP_AXIS_Y, UP_AXIS_Z = 0, 1
DOF_MODE_NONE, DOF_MODE_POS, DOF_MODE_VEL, DOF_MODE_EFFORT = range(4)
CC_NEVER, CC_LAST_SUBSTEP, CC_ALL_SUBSTEPS = range(3)
IMAGE_COLOR, IMAGE_DEPTH = 0, 1
INVALID_HANDLE = -1

Vec3 = namedtuple("Vec3", "x y z")
Quat = namedtuple("Quat", "x y z w")
Transform = namedtuple("Transform", "p r")
Tensor = namedtuple("Tensor", "memory")
_FLOATS = ("lower", "upper", "velocity", "effort", "stiffness", "damping", "friction", "armature")
DOF_PROPERTIES = np.dtype([("hasLimits", "?"), ("driveMode", "i4"), *((name, "f4") for name in _FLOATS)])


def _struct(**defaults):
    class Struct:
        __slots__ = tuple(defaults)

        def __init__(self):
            for name, value in defaults.items():
                setattr(self, name, copy.copy(value))

    return Struct


PhysXParams = _struct(
    use_gpu=False,
    num_threads=4,
    solver_type=1,
    num_position_iterations=4,
    num_velocity_iterations=1,
    contact_offset=0.02,
    rest_offset=0.001,
    contact_collection=CC_ALL_SUBSTEPS,
    bounce_threshold_velocity=0.2,
    max_depenetration_velocity=100.0,
)
SimParams = _struct(
    dt=1 / 60, substeps=2, up_axis=UP_AXIS_Y, gravity=Vec3(0, -9.8, 0), use_gpu_pipeline=False, physx=PhysXParams()
)
AssetOptions = _struct(
    fix_base_link=False,
    collapse_fixed_joints=False,
    default_dof_drive_mode=DOF_MODE_NONE,
    replace_cylinder_with_capsule=False,
    use_physx_armature=True,
    armature=0.0,
    linear_damping=0.0,
    angular_damping=0.5,
    thickness=0.02,
    max_linear_velocity=1000.0,
    max_angular_velocity=64.0,
)
TriangleMeshParams = _struct(nb_vertices=0, nb_triangles=0, static_friction=1.0, dynamic_friction=1.0, restitution=0.0)
CameraProperties = _struct(width=1600, height=900, horizontal_fov=90.0, near_plane=0.001, far_plane=2e6)
RigidBodyProperties = _struct(mass=0.0, com=Vec3(0, 0, 0))
RigidShapeProperties = _struct(friction=1.0, restitution=0.0)
