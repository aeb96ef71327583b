from collect.conftest import bench, recording  # noqa: F401  (the stand-in for ncu and the GPU)
