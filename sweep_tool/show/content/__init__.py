"""What the report's page shows, as JSON. Each file here feeds the script of the same name in `assets/script/`."""
