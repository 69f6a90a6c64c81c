"""Decodes messages by the bag's own definitions. Bags of ROS 2 Foxy and Humble hold none, so we bring the vendors'."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any, Callable

from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from recorder.importers.ros.files import Topic

_MOST_FIELDS = 10_000


def _floats(names: str) -> str:
    return ";".join(f"float32 {name}" for name in names.split())


_UNITREE_HEAD = "uint8[2] head;uint8 level_flag;uint8 frame_reserve;uint32[2] sn;uint32[2] version;uint16 bandwidth"
VENDOR_TYPES = {
    "drdds/msg/MetaType": "uint64 frame_id;builtin_interfaces/Time stamp",
    "drdds/msg/ImuDataValue": _floats("roll pitch yaw omega_x omega_y omega_z acc_x acc_y acc_z"),
    "drdds/msg/ImuData": "MetaType header;ImuDataValue data",
    "drdds/msg/JointData": "uint8[4] name;uint16 data_id;uint16 status_word;"
    + _floats("position torque velocity motion_temp driver_temp"),
    "drdds/msg/JointsDataValue": "JointData[16] joints_data",
    "drdds/msg/JointsData": "MetaType header;JointsDataValue data",
    "drdds/msg/JointDataCmd": "uint8[4] name;uint16 data_id;uint16 control_word;"
    + _floats("position torque velocity kp kd"),
    "drdds/msg/JointsDataCmdValue": "JointDataCmd[16] joints_data",
    "drdds/msg/JointsDataCmd": "MetaType header;JointsDataCmdValue data",
    "unitree_go/msg/IMUState": "float32[4] quaternion;float32[3] gyroscope;float32[3] accelerometer;float32[3] rpy;"
    "int8 temperature",
    "unitree_go/msg/MotorState": f"uint8 mode;{_floats('q dq ddq tau_est q_raw dq_raw ddq_raw')};int8 temperature;"
    "uint32 lost;uint32[2] reserve",
    "unitree_go/msg/BmsState": "uint8[4] version_status_soc;int32 current;uint16 cycle;int8[4] ntc;uint16[15] cell_vol",
    "unitree_go/msg/LowState": f"{_UNITREE_HEAD};IMUState imu_state;MotorState[20] motor_state;BmsState bms_state;"
    "int16[4] foot_force;int16[4] foot_force_est;uint32 tick;uint8[40] wireless_remote;uint8 bit_flag;"
    "float32 adc_reel;int8[2] ntc;float32 power_v;float32 power_a;uint16[4] fan_frequency;uint32 reserve;uint32 crc",
    "unitree_go/msg/MotorCmd": f"uint8 mode;{_floats('q dq tau kp kd')};uint32[3] reserve",
    "unitree_go/msg/LowCmd": f"{_UNITREE_HEAD};MotorCmd[20] motor_cmd;uint8[4] bms_cmd;uint8[40] wireless_remote;"
    "uint8[12] led;uint8[2] fan;uint8 gpio;uint32 reserve;uint32 crc",
}


@lru_cache(maxsize=64)
def decoder(topic: Topic) -> Callable[[bytes], Any]:
    store = get_typestore(Stores.EMPTY if topic.definition else Stores.ROS2_HUMBLE)
    if topic.definition:
        types = get_types_from_msg(topic.definition, topic.type)
        _check_size(types, topic.type)
        store.register(types)
    elif topic.type in VENDOR_TYPES:
        for name, fields in VENDOR_TYPES.items():
            store.register(get_types_from_msg(fields.replace(";", "\n"), name))
    return partial(store.deserialize_ros1 if topic.is_ros1 else store.deserialize_cdr, typename=topic.type)


def _check_size(types: Any, name: str) -> None:
    """rosbags writes out code for each element of a fixed array of messages or strings."""
    pending = [name]
    for kind in pending:
        for _, (node, detail) in types.get(kind, ((), ()))[1]:
            (node, inner), count = detail if node in (Nodetype.ARRAY, Nodetype.SEQUENCE) else ((node, detail), 1)
            pending += [inner] * min(max(count, 1), _MOST_FIELDS) * (node == Nodetype.NAME)
            if len(pending) > _MOST_FIELDS or (count > _MOST_FIELDS and "string" in inner[0]):
                raise ValueError(f"{name} has too many fields")
