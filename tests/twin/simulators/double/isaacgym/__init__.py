"""A test double of Isaac Gym Preview 4: its API and conventions, over another physics engine.

DOUBLE_ENGINE picks the engine, and DOUBLE_FAULT plants a fault.
"""

import sys

if "torch" in sys.modules:
    raise ImportError("isaacgym has to be imported before torch")
print("The real one prints to standard output too")
