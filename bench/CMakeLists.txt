find_package(benchmark CONFIG REQUIRED)

add_custom_target(nd_benchmarks)  # all of them, without the tests

function(nd_add_benchmark name)
  add_executable(nd_bench_${name} ${ARGN})
  add_dependencies(nd_benchmarks nd_bench_${name})
endfunction()

# The other allocators are opened at run time: linking either would replace malloc for all.
find_library(ND_MIMALLOC mimalloc REQUIRED)
find_library(ND_TCMALLOC tcmalloc_minimal REQUIRED)
nd_add_benchmark(allocation allocation.cpp)
target_link_libraries(nd_bench_allocation PRIVATE nd::nd benchmark::benchmark ${CMAKE_DL_LIBS})
target_compile_definitions(nd_bench_allocation PRIVATE
  ND_MIMALLOC="${ND_MIMALLOC}" ND_TCMALLOC="${ND_TCMALLOC}")

nd_add_benchmark(planning planning.cpp)
target_link_libraries(nd_bench_planning PRIVATE nd::nd benchmark::benchmark)

add_library(nd_bench_timing OBJECT timing.cpp)

nd_add_benchmark(peaks peaks.cpp)
target_include_directories(nd_bench_peaks PRIVATE .)  # Highway includes the file for each target
target_link_libraries(nd_bench_peaks PRIVATE nd_bench_timing nd::nd hwy::hwy OpenMP::OpenMP_CXX)

nd_add_benchmark(scaling scaling.cpp)
target_link_libraries(nd_bench_scaling PRIVATE nd_bench_timing nd::train nd_internal)

nd_add_benchmark(graphs graphs.cpp)
target_link_libraries(nd_bench_graphs PRIVATE nd_bench_timing nd::onnx)

nd_add_benchmark(compile compile.cpp)
target_link_libraries(nd_bench_compile PRIVATE nd_bench_timing nd::train)

nd_add_benchmark(realtime realtime.cpp)
target_link_libraries(nd_bench_realtime PRIVATE nd_bench_timing nd::nd)

nd_add_benchmark(kernels kernels.cpp)
target_link_libraries(nd_bench_kernels PRIVATE nd_bench_timing nd_core nd_cpu)

nd_add_benchmark(ops cases.cpp ops_nd.cpp)
target_include_directories(nd_bench_ops PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(nd_bench_ops PRIVATE nd_bench_timing nd::train)

nd_add_benchmark(models models.cpp models_nd.cpp)
target_link_libraries(nd_bench_models PRIVATE nd_bench_timing nd::onnx)

nd_add_benchmark(linalg linalg.cpp)
target_link_libraries(nd_bench_linalg PRIVATE nd::nd)

nd_add_benchmark(mlp_step mlp_step.cpp)
target_link_libraries(nd_bench_mlp_step PRIVATE nd::train)

nd_add_benchmark(runtime runtime.cpp)
target_link_libraries(nd_bench_runtime PRIVATE nd::onnx)

nd_add_benchmark(service service.cpp)
target_link_libraries(nd_bench_service PRIVATE nd::onnx Threads::Threads)

nd_add_benchmark(learning learning.cpp)
target_link_libraries(nd_bench_learning PRIVATE nd_bench_timing nd::routing)

nd_add_benchmark(gpu gpu.cpp)
target_link_libraries(nd_bench_gpu PRIVATE nd_bench_timing nd::onnx nd::routing)

if(TARGET nd_simulator)
  nd_add_benchmark(launches launches.cpp)
  target_include_directories(nd_bench_launches PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(nd_bench_launches PRIVATE ND_SIMULATOR="$<TARGET_FILE:nd_simulator>")
  target_link_libraries(nd_bench_launches PRIVATE nd::onnx nd::train ${CMAKE_DL_LIBS})
  add_dependencies(nd_bench_launches nd_simulator)
endif()

# The peers bring their own threads and C++ libraries, so each gets a process of its own.
set(ND_PEERS_PREFIX "" CACHE PATH "A conda environment with libtorch and ONNX Runtime, to compare with")
if(ND_PEERS_PREFIX)
  nd_add_benchmark(models_ort models.cpp models_ort.cpp)
  target_include_directories(nd_bench_models_ort SYSTEM PRIVATE
    ${ND_PEERS_PREFIX}/include/onnxruntime/core/session)
  target_link_libraries(nd_bench_models_ort PRIVATE nd_bench_timing
    nd::nd ${ND_PEERS_PREFIX}/lib/libonnxruntime.so ${ND_PEERS_PREFIX}/lib/libstdc++.so)

  nd_add_benchmark(ops_torch cases.cpp ops_torch.cpp)
  target_include_directories(nd_bench_ops_torch SYSTEM PRIVATE
    ${ND_PEERS_PREFIX}/include ${ND_PEERS_PREFIX}/include/torch/csrc/api/include)
  target_link_libraries(nd_bench_ops_torch PRIVATE nd_bench_timing)
  foreach(library torch_cpu c10 stdc++)
    target_link_libraries(nd_bench_ops_torch PRIVATE ${ND_PEERS_PREFIX}/lib/lib${library}.so)
  endforeach()
endif()
