"""What Streamlit runs for every interaction."""

from app.views.pages import show

show()
