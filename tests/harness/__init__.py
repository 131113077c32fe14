"""What the tests share. docs/testing.md shows how to use it."""

from .fetch import CACHE, CudaToolkit, cached, conda_environment, cuda_toolkit, real_libcuda
from .needs import need_program, need_root
from .paths import BUILD, DAEMON, ROOT, STANDIN, TRACER, built, program
from .process import TIMEOUT, Process, run, wait_until
from .report import Report, functions, parse_lines
from .tracing import Trace, attach, launch, replay, start_launch, start_tracer, tool
