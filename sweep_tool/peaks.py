"""The most that a GPU can compute. Planning loads this, so it needs no NumPy."""

import re

# Dense bf16 TFLOP/s from NVIDIA's data sheets. The first entry whose words are all in a device's name applies.
_PEAK_TFLOPS = {"H100 PCIe": 756, "H100 NVL": 835, "H200 NVL": 835, "H100": 989, "H200": 989, "A100": 312, "L40S": 362}


def peak_flops(device: str) -> float | None:
    """Return a device's FLOPs a second at 16 bits, if that is known."""
    words = set(re.split(r"[\W_]+", device.lower()))
    for name, tflops in _PEAK_TFLOPS.items():
        if words >= set(name.lower().split()):
            mig = re.search(r"MIG (\d)g", device)  # a slice has so many sevenths of its card
            return tflops * 1e12 * (int(mig[1]) / 7 if mig else 1)
    return None
