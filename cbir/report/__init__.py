"""What people look at: overlays, plots and HTML pages."""
