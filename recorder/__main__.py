"""`python -m recorder`: `pietwin record` where only the recorder is installed."""

import sys

from recorder.capture.command import main
from recorder.errors import InputError

try:
    main(sys.argv[1:], "python -m recorder")
except InputError as error:
    print(f"recorder: {error}", file=sys.stderr)
    sys.exit(2)
