#pragma once

// All of nd but <nd/onnx.hpp>, <nd/routing.hpp>, <nd/train.hpp> and <nd/testing.hpp>.

// IWYU pragma: begin_exports
#include <nd/assembly.hpp>
#include <nd/attention.hpp>
#include <nd/autograd.hpp>
#include <nd/complex.hpp>
#include <nd/convolution.hpp>
#include <nd/creation.hpp>
#include <nd/dlpack.hpp>
#include <nd/elementwise.hpp>
#include <nd/error.hpp>
#include <nd/fft.hpp>
#include <nd/graph.hpp>
#include <nd/indexing.hpp>
#include <nd/io.hpp>
#include <nd/layers.hpp>
#include <nd/linalg.hpp>
#include <nd/loan.hpp>
#include <nd/losses.hpp>
#include <nd/matmul.hpp>
#include <nd/memory_report.hpp>
#include <nd/ndarray.hpp>
#include <nd/normalization.hpp>
#include <nd/parameters.hpp>
#include <nd/precision.hpp>
#include <nd/random.hpp>
#include <nd/realtime.hpp>
#include <nd/recompute.hpp>
#include <nd/reduction.hpp>
#include <nd/replay.hpp>
#include <nd/searching.hpp>
#include <nd/signal.hpp>
#include <nd/statistics.hpp>
#include <nd/system_info.hpp>
#include <nd/threads.hpp>
#include <nd/views.hpp>
#include <nd/workspace_manager.hpp>
// IWYU pragma: end_exports
