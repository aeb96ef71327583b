"""Tracing a PyTorch program whose steps no hook shows, such as a loop of bare operators or of Triton kernels.

Once a process has used CUDA, it is traced in short windows that record kernels alone, which is cheap, and their names
go to `PID.log`. When warpsight has seen them repeat, it writes `request.json`. One window with operators, shapes and
stacks then follows, and is saved as `PID.json`. The profiler belongs to the main thread, so a background thread sends
that thread a signal whenever a window is to end.
"""

from __future__ import annotations

import atexit
import os
import queue
import re
import shutil
import signal
import threading
import time
from contextlib import suppress
from types import FrameType
from typing import Any

from . import frames
from .cuda import has_started_cuda
from .orders import read_json
from .statements import StatementTracer
from .step_trace import make_profiler, note_rank, save_trace
from .triton_arguments import TritonArguments

_WINDOW_S = 0.2
_RETRY_S = 0.002
"""The wait before another try, when the main thread is somewhere that a window must not end."""
_POLL_S = 0.02
# Called from C++ that will put the thread's state back as it found it, the profiler included.
_CALLED_BACK = re.compile(r":(_engine_run_backward|__torch_dispatch__)$")


class WindowTracer:
    """The tracer of one process."""

    def __init__(self, torch: Any, folder: str) -> None:
        self._folder = folder
        self._torch = torch
        self._has_cuda = False
        self._statements: StatementTracer | None = None
        self._arguments: TritonArguments | None = None
        self._is_done = False
        self._window: Any = None
        """Our profiler, while it runs."""
        self._is_detailed = False
        self._saw_compiler = False
        """Whether a compiler ran during this window."""
        self._own_profiler: Any = None
        """The program's own profiler, while it runs and after."""
        self._own_is_unlogged = False
        self._is_handing_over = False
        self._delays: queue.SimpleQueue[float] = queue.SimpleQueue()
        self._kernel_ids: dict[str, int] = {}

    def start(self) -> None:
        """Trace this process from the moment that it uses CUDA."""
        # SIGURG is harmless where it is not handled, and nothing else uses it. Only the main thread may handle it.
        if hasattr(signal, "SIGURG") and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGURG, self.on_signal)
            self._give_way_to_own_profiler(self._torch.autograd.profiler)
            os.register_at_fork(after_in_child=self._after_fork)
            threading.Thread(target=self._run_timer, name="warpsight", daemon=True).start()

    def _after_fork(self) -> None:
        """Start anew in a forked child. If its parent has used CUDA, the child cannot, and is not traced."""
        self._is_done = self._has_cuda
        self._window = None
        if not self._is_done:
            threading.Thread(target=self._run_timer, name="warpsight", daemon=True).start()

    def on_signal(self, _number: int, frame: FrameType | None) -> None:
        """Move to the next window. torch.compile skips this frame, which has no tensor, and is kept from the rest."""
        if not self._has_cuda or self._is_done:
            return
        dynamo = getattr(getattr(self._torch._C, "_dynamo", None), "eval_frame", None)
        compiler = dynamo.set_eval_frame(None) if dynamo else None
        try:
            self._delays.put(self._next_window(frame))
        except Exception as error:  # the program must not fail for our sake
            self._log(f"error\t{type(error).__name__}: {error}".splitlines()[0])
            self._is_done = True
        finally:
            if dynamo:
                dynamo.set_eval_frame(compiler)

    def _run_timer(self) -> None:
        while not has_started_cuda(self._torch):
            time.sleep(_POLL_S / 2)
        self._has_cuda = True
        atexit.register(self._finish)
        while not self._is_done:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGURG)
            time.sleep(self._delays.get())

    def _next_window(self, frame: FrameType | None) -> float:
        """Begin the next window, if the main thread's stack allows. Returns the seconds until the next try."""
        stack = frames.stack_of(frame)
        if self._is_handing_over or (self._own_is_unlogged and self._own_profiler.kineto_results is None):
            return _WINDOW_S
        is_in_agent = any("/warpsight_injected/" in entry for entry in stack)
        is_called_back = any(map(_CALLED_BACK.search, stack[1:]))
        if is_in_agent or is_called_back or self._torch.cuda.is_current_stream_capturing():
            return _RETRY_S
        if self._is_detailed:
            self._finish()
            return 0
        if self._window and frames.is_compiling(stack):
            self._saw_compiler = True
            return _POLL_S
        launches = self._close_window()
        is_loading = frames.is_loading(stack)
        if is_loading or self._saw_compiler:
            self._log(f"setup\t{launches if self._saw_compiler else 0}")
        self._saw_compiler = False
        return self._open_next_window(is_loading, launches)

    def _open_next_window(self, is_loading: bool, last_launches: int) -> float:
        """Open the detailed window if it is requested and due, and else a cheap one. Returns its length in seconds."""
        request = read_json(os.path.join(self._folder, "request.json"))
        if request is None:
            self._open_window()
            return _WINDOW_S
        awaited = request["after"]
        if not awaited or (not is_loading and all(name in self._kernel_ids for name in awaited)):
            self._open_window(is_detailed=True, with_stacks=request["stacks"])
            return float(request["seconds"])
        self._open_window()
        return _RETRY_S if last_launches else _POLL_S

    def _open_window(self, *, is_detailed: bool = False, with_stacks: bool = False) -> None:
        self._is_detailed = is_detailed
        if is_detailed:
            self._arguments = TritonArguments(self._torch)
        self._window = make_profiler(self._torch, with_operators=is_detailed, with_stacks=with_stacks)
        self._window.__enter__()
        if with_stacks and StatementTracer.is_available(self._torch):
            self._statements = StatementTracer(self._torch)
            self._statements.start()

    def _close_window(self) -> int:
        """End the window, if one is open, and log its kernels. Returns their number."""
        if self._own_is_unlogged and self._own_profiler.kineto_results:
            self._own_is_unlogged = False
            self._log(f"own\t{self._log_kernels(self._own_profiler)}")
        window, self._window = self._window, None
        if window is None:
            return 0
        window.__exit__(None, None, None)
        return self._log_kernels(window)

    def _log_kernels(self, profiler: Any) -> int:
        on_gpu = self._torch.autograd.DeviceType.CUDA
        events = [event for event in profiler.kineto_results.events() if event.device_type() == on_gpu]
        kernels = [event for event in events if not event.name().startswith(("Memcpy", "Memset"))]
        lines = []
        for kernel in sorted(kernels, key=lambda event: event.correlation_id()):
            name = kernel.name()
            if name not in self._kernel_ids:
                self._kernel_ids[name] = len(self._kernel_ids)
                lines.append(f"name\t{self._kernel_ids[name]}\t{name}")
            start_ns = kernel.start_ns() if hasattr(kernel, "start_ns") else kernel.start_us() * 1000
            lines.append(f"kernel\t{self._kernel_ids[name]}\t{start_ns}")
        self._log(*lines)
        return len(kernels)

    def _finish(self) -> None:
        """Save the detailed window. No other may follow: spans that are still open would write to its freed memory."""
        if self._is_done:
            return
        self._is_done = True
        with suppress(Exception):  # after a fault on the GPU nothing works, and the program has said so
            if not self._is_detailed:
                self._close_window()
                self._own_profiler.export_chrome_trace(self._path("part"))
                return
            if self._statements:
                self._statements.stop()
            note_rank(self._torch)
            self._window.__exit__(None, None, None)
            assert self._arguments is not None
            self._arguments.stop()
            live = {"has_statements": self._statements is not None, "argument_bytes": self._arguments.bytes}
            save_trace(self._window, self._path("json"), live)

    def _give_way_to_own_profiler(self, module: Any) -> None:
        """Only one profiler can run. The program's own has precedence, and what it saves is kept as a last resort."""
        prepare_trace, export_trace = module.profile._prepare_trace, module.profile.export_chrome_trace
        enter_nvtx = module.emit_nvtx.__enter__

        def prepare_after_ours(profiler: Any) -> Any:
            if profiler is not self._window:
                self._is_handing_over = True
                if self._is_detailed:
                    self._finish()
                else:
                    self._close_window()
                with suppress(Exception):  # there is no earlier one, or the program has saved it
                    self._own_profiler.export_chrome_trace(self._path("part"))
                profiler.kineto_results = None
                self._own_profiler, self._own_is_unlogged = profiler, True
                self._is_handing_over = False
            return prepare_trace(profiler)

        def enter_nvtx_after_ours(emitter: Any) -> Any:
            if emitter.enabled:
                self._finish()
                self._log("error\tthe program calls emit_nvtx")
            return enter_nvtx(emitter)

        def export_and_keep(profiler: Any, path: str, *arguments: Any, **keywords: Any) -> Any:
            if profiler is not self._own_profiler:
                return export_trace(profiler, path, *arguments, **keywords)
            # Kineto writes from native code, which the file guard may refuse anywhere but in our folder.
            result = export_trace(profiler, self._path("export"), *arguments, **keywords)
            with suppress(OSError):
                shutil.copyfile(self._path("export"), path)
                os.replace(self._path("export"), self._path("own.json"))
            return result

        module.profile._prepare_trace = prepare_after_ours
        module.profile.export_chrome_trace = export_and_keep
        module.emit_nvtx.__enter__ = enter_nvtx_after_ours

    def _log(self, *lines: str) -> None:
        with open(self._path("log"), "a", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in lines)

    def _path(self, extension: str) -> str:
        return os.path.join(self._folder, f"{os.getpid()}.{extension}")
