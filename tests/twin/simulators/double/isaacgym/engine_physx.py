"""PhysX itself as the double's physics, through SAPIEN, with the solver settings and the triangle mesh as given."""

import warnings
from xml.etree import ElementTree

import numpy as np

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import sapien
    from sapien import physx


def load(sim, asset):
    """Gives a function that makes one robot, in a scene of its own."""
    solver = sim.params.physx
    physx.set_scene_config(sim.params.gravity, solver.bounce_threshold_velocity, enable_tgs=solver.solver_type == 1)
    physx.set_shape_config(solver.contact_offset, solver.rest_offset)
    physx.set_body_config(solver.num_position_iterations, solver.num_velocity_iterations)
    # SAPIEN would need a GPU for the visuals.
    urdf, path = ElementTree.parse(asset.path), asset.path.with_name("unseen.urdf")
    for link in urdf.iter("link"):
        link.remove(link.find("visual"))
    urdf.write(path)
    return lambda: Robot(sim, asset, path)


class Robot:
    def __init__(self, sim, asset, path):
        self.scene, self.dt = sapien.Scene([physx.PhysxCpuSystem()]), sim.params.dt
        self.scene.set_timestep(self.dt)
        # PhysX takes the mean of two materials, and both have this one.
        self.material = physx.PhysxMaterial(1, 1, 0)
        if sim.mesh:
            ground = physx.PhysxRigidStaticComponent()
            ground.attach(physx.PhysxCollisionShapeTriangleMesh(*sim.mesh, [1, 1, 1], self.material))
            self.scene.add_entity(sapien.Entity().add_component(ground))
        loader = self.scene.create_urdf_loader()
        loader.fix_root_link = asset.options.fix_base_link
        self.body = loader.load(str(path))
        self.links = [self.body.find_link_by_name(name) for name in asset.bodies]
        self.joints = [self.body.find_joint_by_name(name) for name in asset.joints]
        self.order = [self.body.active_joints.index(joint) for joint in self.joints]
        for link in self.links:
            link.linear_damping = link.angular_damping = link.joint.friction = 0
            link.max_depenetration_velocity = sim.params.physx.max_depenetration_velocity
            for shape in link.collision_shapes:
                shape.physical_material = self.material
                shape.set_collision_groups([1, 1, 1, 0])

    def set_mass(self, index, mass, com):
        link = self.links[index]
        link.mass, link.cmass_local_pose = mass, sapien.Pose(com, link.cmass_local_pose.q)

    def set_friction(self, friction):
        self.material.static_friction = self.material.dynamic_friction = friction

    def set_armature(self, armature):
        for joint, value in zip(self.joints, armature):
            joint.armature = [value]

    def set_root(self, root):
        self.body.root_pose = sapien.Pose(root[:3], np.roll(root[3:7], 1))
        self.body.root_linear_velocity, self.body.root_angular_velocity = root[7:10], root[10:]

    def root(self):
        body, pose = self.body, self.body.root_pose
        return np.concatenate([pose.p, pose.q[[1, 2, 3, 0]], body.root_linear_velocity, body.root_angular_velocity])

    def set_dofs(self, angles, rates):
        self.body.qpos, self.body.qvel = angles[np.argsort(self.order)], rates[np.argsort(self.order)]

    def dofs(self):
        return np.array([self.body.qpos[self.order], self.body.qvel[self.order]]).T

    def contact(self):
        forces = np.zeros((len(self.links), 3))
        for contact in self.scene.get_contacts():
            for body, sign in zip(contact.bodies, (1, -1)):
                if body in self.links:
                    forces[self.links.index(body)] += sign * sum(point.impulse for point in contact.points) / self.dt
        return forces

    def step(self, effort):
        self.body.qf = effort[np.argsort(self.order)]
        self.scene.step()
