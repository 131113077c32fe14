"""Frees a pointer that it never allocated, through NVIDIA's cuda-bindings."""

from cuda.bindings import driver


def release(pointer: int) -> None:
    driver.cuMemFree(pointer)  # the fault


driver.cuInit(0)
release(0x7F0000001000)
