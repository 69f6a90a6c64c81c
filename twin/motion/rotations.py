"""Small turns, as the smoother needs them."""

import numpy as np
from scipy.spatial.transform import Rotation

UP = np.array([0.0, 0.0, 1.0])


def skew(vectors: np.ndarray) -> np.ndarray:
    """The matrices of the cross product: skew(a) @ b is a × b."""
    matrices = np.zeros((*vectors.shape, 3))
    matrices[..., [2, 0, 1], [1, 2, 0]] = vectors
    matrices[..., [1, 2, 0], [2, 0, 1]] = -vectors
    return matrices


def turn(rotation_vectors: np.ndarray) -> np.ndarray:
    return Rotation.from_rotvec(rotation_vectors).as_matrix()


def small_turn(matrices: np.ndarray) -> np.ndarray:
    """The rotation vectors of turns that are well under a radian."""
    sine = (matrices[..., [2, 0, 1], [1, 2, 0]] - matrices[..., [1, 2, 0], [2, 0, 1]]) / 2
    return sine * (1 + np.sum(sine**2, -1, keepdims=True) / 6)


def upright(vectors: np.ndarray) -> np.ndarray:
    """The shortest turns that make these vectors point up."""
    # The hair of sideways lean gives a vector that points straight down an axis to turn about.
    halfway = np.cross(vectors, UP) + np.array([1e-9, 0, 0])
    return Rotation.from_quat(np.column_stack([halfway, np.linalg.norm(vectors, axis=1) + vectors[:, 2]])).as_matrix()
