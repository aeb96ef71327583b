"""The changes that `tune` can try, one module for each kind. None alters the batch size, the data or the model."""

from __future__ import annotations

from . import (
    anomaly_detection,
    argument_validation,
    attention,
    autocast,
    channels_last,
    checkpointing,
    compilation,
    cudnn_benchmark,
    empty_cache,
    fused_optimizer,
    generation_cache,
    host_memory,
    inference_mode,
    launch_blocking,
    loader_settings,
    tf32,
    triton_settings,
    uploads,
)
from .change import ChangeFinder

FINDERS: tuple[type[ChangeFinder], ...] = (
    launch_blocking.LaunchBlockingFinder,
    anomaly_detection.AnomalyDetectionFinder,
    argument_validation.ArgumentValidationFinder,
    empty_cache.EmptyCacheFinder,
    loader_settings.LoaderSettingsFinder,
    checkpointing.CheckpointingFinder,
    attention.AttentionFinder,
    generation_cache.GenerationCacheFinder,
    inference_mode.InferenceModeFinder,
    channels_last.ChannelsLastFinder,
    fused_optimizer.FusedOptimizerFinder,
    uploads.UploadFinder,
    host_memory.HostMemoryFinder,
    cudnn_benchmark.CudnnBenchmarkFinder,
    triton_settings.TritonSettingsFinder,
    compilation.CompilationFinder,
    tf32.TF32Finder,
    autocast.AutocastFinder,
)
"""Among changes of the same cost, and where the verdict prefers none, this is the order of the trials."""

UNDONE = {"launch_blocking_off": launch_blocking.block_launches, "cudnn_benchmark_on": cudnn_benchmark.use_heuristics}
"""How a check does without a change that is made at the program's start, for those that could alter a result."""
