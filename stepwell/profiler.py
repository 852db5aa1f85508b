"""Timing each kernel. docs/debugging.md is the guide."""

from stepwell.frontend.inspection.profile import KernelProfile as KernelProfile
from stepwell.frontend.inspection.profile import Profile as Profile
from stepwell.frontend.inspection.profiler import start_trace as start_trace
from stepwell.frontend.inspection.profiler import stop_trace as stop_trace
from stepwell.frontend.inspection.profiler import trace as trace
