"""The errors that are meant for the user's eyes."""


class InputError(Exception):
    """The user's file or option is at fault. The message names the cause and the fix."""


class NotTaken(InputError):
    """An input holds nothing for a session. Among the files of a folder, that is only worth a note."""


class MissingChannel(InputError):
    """The session lacks what an analysis needs. The pipeline lists it and carries on with the others."""
