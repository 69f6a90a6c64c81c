"""A robot as plain URDF, written from its compiled model, so that Isaac Gym and MuJoCo get the same body.

Isaac Gym's own importers cover only part of MJCF, and fill in missing inertias in their own way.
"""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import mujoco
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from recorder.errors import InputError
from twin.robot import Robot

ROOT = "root"
"""A speck at the base's origin. PhysX gives the velocity of a link's centre of mass, which here is the origin's."""
_SPECK_KG, _SPECK_KGM2, _SPECK_M = 1e-3, 1e-6, 1e-4
_SHAPE = mujoco.mjtGeom


def body_link(body: int) -> str:
    return f"body_{body}"


def foot_link(leg: int) -> str:
    """Isaac Gym reports contact by link, so each foot's sphere gets its own."""
    return f"foot_{leg}"


def write_urdf(robot: Robot, folder: Path) -> Path:
    """In the zero pose, every link's frame is parallel to the base's and sits on its joint."""
    model, data, urdf = robot.model, robot.posed(np.zeros(12)), Element("robot", name="robot")
    bodies = np.flatnonzero(model.body_rootid == robot.base_id).tolist()
    origins = data.xpos.copy()
    origins[robot.link_ids.ravel()] = data.xanchor[robot.joint_ids]
    hinges = dict(zip(robot.link_ids.ravel(), robot.joint_ids, strict=True))
    _add_link(urdf, ROOT)
    for body in bodies:
        axes, parent = data.ximat[body].reshape(3, 3), model.body_parentid[body]
        inertia = axes * np.maximum(model.body_inertia[body], _SPECK_KGM2) @ axes.T
        mass = max(model.body_mass[body], _SPECK_KG)
        link = _add_link(urdf, body_link(body), mass, data.xipos[body] - origins[body], inertia)
        for geom in np.setdiff1d(np.flatnonzero(model.geom_bodyid == body), robot.foot_geom_ids):
            _add_collisions(link, model, geom, data.geom_xpos[geom] - origins[body], data.geom_xmat[geom], folder)
        joint = _add_joint(urdf, body_link(parent) if parent else ROOT, link, origins[body] - origins[parent])
        if body in hinges:
            _make_hinge(joint, model, hinges[body], data.xaxis[hinges[body]])
    for leg, geom in enumerate(robot.foot_geom_ids):
        link, body = _add_link(urdf, foot_link(leg)), model.geom_bodyid[geom]
        _add_collisions(link, model, geom, np.zeros(3), np.eye(3), folder)
        _add_joint(urdf, body_link(body), link, data.geom_xpos[geom] - origins[body])
    ElementTree(urdf).write(folder / "robot.urdf")
    return folder / "robot.urdf"


def _text(numbers: ArrayLike) -> str:
    return " ".join(f"{number:.9g}" for number in np.ravel(numbers))


def _add_link(
    urdf: Element, name: str, mass: float = _SPECK_KG, com: ArrayLike = (0, 0, 0), inertia: np.ndarray | None = None
) -> Element:
    link = SubElement(urdf, "link", name=name)
    inertial, tensor = SubElement(link, "inertial"), _SPECK_KGM2 * np.eye(3) if inertia is None else inertia
    SubElement(inertial, "origin", xyz=_text(com), rpy="0 0 0")
    SubElement(inertial, "mass", value=_text(mass))
    entries = {f"i{'xyz'[i]}{'xyz'[j]}": _text(tensor[i, j]) for i in range(3) for j in range(i, 3)}
    SubElement(inertial, "inertia", entries)
    # The robot's own legs are drawn into depth images later, as for MuJoCo: here no camera must see any part of it.
    SubElement(SubElement(SubElement(link, "visual"), "geometry"), "sphere", radius=_text(_SPECK_M))
    return link


def _add_joint(urdf: Element, parent: str, child: Element, offset: np.ndarray) -> Element:
    joint = SubElement(urdf, "joint", name=f"fixed_{child.attrib['name']}", type="fixed")
    SubElement(joint, "origin", xyz=_text(offset), rpy="0 0 0")
    SubElement(joint, "parent", link=parent)
    SubElement(joint, "child", link=child.attrib["name"])
    return joint


def _make_hinge(joint: Element, model: mujoco.MjModel, hinge: int, axis: np.ndarray) -> None:
    joint.attrib.update(name=model.joint(hinge).name, type="revolute" if model.jnt_limited[hinge] else "continuous")
    lower, upper = map(_text, model.jnt_range[hinge])
    SubElement(joint, "axis", xyz=_text(axis))
    SubElement(joint, "limit", lower=lower, upper=upper, effort="1000", velocity="1000")


def _add_collisions(
    link: Element, model: mujoco.MjModel, geom: int, centre: np.ndarray, turn: np.ndarray, folder: Path
) -> None:
    turn = turn.reshape(3, 3)
    rpy = Rotation.from_matrix(turn).as_euler("xyz", suppress_warnings=True)
    for shape, along_z in _shapes(model, geom, folder):
        collision = SubElement(link, "collision")
        SubElement(collision, "origin", xyz=_text(centre + along_z * turn[:, 2]), rpy=_text(rpy))
        SubElement(collision, "geometry").append(shape)


def _shapes(model: mujoco.MjModel, geom: int, folder: Path) -> Iterator[tuple[Element, float]]:
    """URDF's shapes for one of MuJoCo's, each with its offset along the z axis."""
    kind, size = _SHAPE(model.geom_type[geom]), model.geom_size[geom]
    if kind == _SHAPE.mjGEOM_BOX:
        yield Element("box", size=_text(2 * size)), 0
    elif kind == _SHAPE.mjGEOM_SPHERE:
        yield Element("sphere", radius=_text(size[0])), 0
    elif kind in (_SHAPE.mjGEOM_CYLINDER, _SHAPE.mjGEOM_CAPSULE):
        yield Element("cylinder", radius=_text(size[0]), length=_text(2 * size[1])), 0
        for end in (-size[1], size[1]) if kind == _SHAPE.mjGEOM_CAPSULE else ():
            yield Element("sphere", radius=_text(size[0])), end
    elif kind == _SHAPE.mjGEOM_MESH:
        mesh = model.mesh(model.geom_dataid[geom])
        vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
        faces = model.mesh_face[mesh.faceadr[0] :][: model.mesh_facenum[mesh.id]]
        lines = [f"v {_text(vertex)}" for vertex in vertices] + [f"f {_text(face + 1)}" for face in faces]
        (folder / f"{geom}.obj").write_text("\n".join(lines) + "\n")
        yield Element("mesh", filename=f"{geom}.obj"), 0
    else:
        name = kind.name.removeprefix("mjGEOM_").lower()
        raise InputError(f"Isaac Gym has no collision shape like the {name} in the robot's model: use another shape.")
