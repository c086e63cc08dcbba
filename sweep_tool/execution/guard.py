import runpy

if __name__ == "__main__":
    runpy.run_module("sweep_tool.attempt.guard", run_name="__main__")
