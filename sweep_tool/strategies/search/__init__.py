"""`search`: Optuna studies."""
