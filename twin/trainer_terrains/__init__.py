"""The file that an exported course takes along into the user's trainer."""
