"""Finding and locking GPUs, with stand-ins for the vendors' tools."""

import os
import shutil

import pynvml
import pytest

from sweep_tool.sites.local.gpus import driver_version, find_gpus, kind_of, lock_names, visibility
from sweep_tool.sites.local.machine import Machine
from sweep_tool.spec.schema.executor import Local, Resources


@pytest.fixture
def tool(tmp_path, monkeypatch):
    def install(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    return install


@pytest.fixture
def driver(monkeypatch):
    """Stands in for NVIDIA's library, below the calls of nvidia-ml-py. Each card has its slices, or None."""

    def install(cards):
        def most_slices(card):
            if cards[card] is None:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
            return 7

        def slice_at(card, place):
            if place not in cards[card]:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
            return cards[card][place]

        calls = {
            "nvmlInit": lambda: None,
            "nvmlShutdown": lambda: None,
            "nvmlSystemGetDriverVersion": lambda: "570.86",
            "nvmlDeviceGetCount": lambda: len(cards),
            "nvmlDeviceGetHandleByIndex": list(cards).__getitem__,
            "nvmlDeviceGetUUID": str,
            "nvmlDeviceGetName": lambda card: f"Kind {card[-1]}",
            "nvmlDeviceGetMaxMigDeviceCount": most_slices,
            "nvmlDeviceGetMigDeviceHandleByIndex": slice_at,
        }
        for name, call in calls.items():
            monkeypatch.setattr(pynvml, name, call)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    return install


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="this machine's driver may work")
def test_a_failing_driver_does_not_mean_the_cpu(project, tool):
    assert find_gpus() == []
    tool("nvidia-smi", "exit 18")
    project.toy("")
    assert "NVIDIA's driver failed: NVML Shared Library Not Found" in project.launch(status=2).stderr
    project.launch("resources.gpus=0")


def test_a_lock_is_named_by_the_uuid_however_the_gpu_is_named(driver):
    driver({"GPU-abcd": None, "GPU-ef01": {}})
    assert find_gpus() == ["0", "1"]
    assert lock_names(["0", "GPU-ef", "MIG-1"]) == {"0": "GPU-abcd", "GPU-ef": "GPU-ef01", "MIG-1": "MIG-1"}


def test_a_split_card_gives_its_slices_and_cards_are_numbered_as_nvidia_smi_does(driver):
    driver({"GPU-ab": {0: "MIG-1", 2: "MIG-2"}, "GPU-cd": {}})
    assert find_gpus() == ["MIG-1", "MIG-2", "1"]
    assert visibility(["1"]) == {"CUDA_VISIBLE_DEVICES": "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def test_amds_gpus(tool, monkeypatch):
    tool("rocm-smi", """echo '{"card0": {"Unique ID": "0xaa"}, "card1": {"Unique ID": "0xbb"}, "system": {}}'""")
    assert find_gpus() == ["0", "1"]
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "1")
    assert lock_names(find_gpus()) == {"0": "GPU-bb"}
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "0")
    assert visibility(find_gpus()) == {"CUDA_VISIBLE_DEVICES": "0", "HIP_VISIBLE_DEVICES": "0"}


def test_the_kind_of_a_runs_gpus_is_the_drivers_name_for_them(driver):
    driver({"GPU-a": None, "GPU-b": None, "GPU-c": {0: "MIG-0", 1: "MIG-1"}})
    kinds = [kind_of.__wrapped__(devices) for devices in (("1",), ("0", "GPU-b"), ("MIG-1",))]
    assert kinds == ["Kind b", "Kind a + Kind b", "Kind c, in 2 slices"]


def test_an_attempt_is_granted_its_gpu_with_the_drivers_version(driver):
    driver({"GPU-of-a-test-D": None})
    for remembered in (kind_of, driver_version):
        remembered.cache_clear()
    machine = Machine(Local(), "pool", ["0"])
    grant = machine.grant(Resources(gpus=1))
    machine.release(grant, used=False)
    for remembered in (kind_of, driver_version):
        remembered.cache_clear()
    assert (grant.gpu_kind, grant.driver) == ("Kind D", "570.86")
