"""Finding and locking GPUs, with stand-ins for the vendors' tools."""

import os

import pytest

from sweep_tool.executors.local.gpus import find_gpus, lock_names, visibility


@pytest.fixture
def tool(tmp_path, monkeypatch):
    def install(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    return install


def test_a_failing_nvidia_smi_does_not_mean_the_cpu(project, tool):
    tool("nvidia-smi", "echo Driver/library version mismatch; exit 18")
    project.toy("")
    assert "nvidia-smi failed: Driver/library version mismatch" in project.launch(status=2).stderr
    project.launch("resources.gpus=0")


def test_a_lock_is_named_by_the_uuid_however_the_gpu_is_named(tool):
    tool("nvidia-smi", "echo 0, GPU-abcd; echo 1, GPU-ef01")
    assert find_gpus() == ["0", "1"]
    assert lock_names(["0", "GPU-ef", "MIG-1"]) == {"0": "GPU-abcd", "GPU-ef": "GPU-ef01", "MIG-1": "MIG-1"}


def test_a_split_card_gives_its_slices_and_cards_are_numbered_as_nvidia_smi_does(tool):
    listing = "GPU 0: H100 (UUID: GPU-ab)\n  MIG 3g.40gb Device 0: (UUID: MIG-1)\n  MIG 1g.10gb Device 1: (UUID: MIG-2)"
    tool("nvidia-smi", f'[ "$1" = -L ] && echo "{listing}\nGPU 1: H100 (UUID: GPU-cd)" || echo "0, GPU-ab\n1, GPU-cd"')
    assert find_gpus() == ["MIG-1", "MIG-2", "1"]
    assert visibility(["1"]) == {"CUDA_VISIBLE_DEVICES": "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def test_amds_gpus(tool, monkeypatch):
    tool("rocm-smi", """echo '{"card0": {"Unique ID": "0xaa"}, "card1": {"Unique ID": "0xbb"}, "system": {}}'""")
    assert find_gpus() == ["0", "1"]
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "1")
    assert lock_names(find_gpus()) == {"0": "GPU-bb"}
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "0")
    assert visibility(find_gpus()) == {"CUDA_VISIBLE_DEVICES": "0", "HIP_VISIBLE_DEVICES": "0"}
