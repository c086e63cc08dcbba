import os
import runpy
import sys

if __name__ == "sitecustomize":
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]  # or the hook would run this again
    runpy.run_path(os.path.join(here, "../../capture/hook/sitecustomize.py"), run_name="sitecustomize")
