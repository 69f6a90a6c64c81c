"""Results turned into Plotly figures and HTML, for the app and the report alike."""
