"""The review app: `streamlit run app/main.py [FOLDER]`, or `pietwin app [FOLDER]`."""

import sys
from pathlib import Path

import streamlit as st

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))  # A clone runs without being installed.

from app import server  # noqa: E402

app = st.App(HERE / "shell.py", routes=server.ROUTES, middleware=server.MIDDLEWARE, lifespan=server.lifespan)
