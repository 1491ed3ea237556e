find_package(benchmark CONFIG REQUIRED)

function(nd_add_benchmark name)
  add_executable(nd_bench_${name} ${ARGN})
  target_link_libraries(nd_bench_${name} PRIVATE benchmark::benchmark)
endfunction()

# The other allocators are opened at run time: linking either would replace malloc for all.
find_library(ND_MIMALLOC mimalloc REQUIRED)
find_library(ND_TCMALLOC tcmalloc_minimal REQUIRED)
nd_add_benchmark(allocation allocation.cpp)
target_link_libraries(nd_bench_allocation PRIVATE nd::nd ${CMAKE_DL_LIBS})
target_compile_definitions(nd_bench_allocation PRIVATE
  ND_MIMALLOC="${ND_MIMALLOC}" ND_TCMALLOC="${ND_TCMALLOC}")

nd_add_benchmark(planning planning.cpp)
target_link_libraries(nd_bench_planning PRIVATE nd::nd)

nd_add_benchmark(ops cases.cpp ops_nd.cpp)
target_link_libraries(nd_bench_ops PRIVATE nd::train)

nd_add_benchmark(models models.cpp models_nd.cpp)
target_link_libraries(nd_bench_models PRIVATE nd::onnx)

# The peers bring their own threads and C++ libraries, so each gets a process of its own.
set(ND_PEERS_PREFIX "" CACHE PATH "A conda environment with libtorch and ONNX Runtime, to compare with")
if(ND_PEERS_PREFIX)
  nd_add_benchmark(models_ort models.cpp models_ort.cpp)
  target_include_directories(nd_bench_models_ort SYSTEM PRIVATE
    ${ND_PEERS_PREFIX}/include/onnxruntime/core/session)
  target_link_libraries(nd_bench_models_ort PRIVATE
    nd::nd ${ND_PEERS_PREFIX}/lib/libonnxruntime.so ${ND_PEERS_PREFIX}/lib/libstdc++.so)

  nd_add_benchmark(ops_torch cases.cpp ops_torch.cpp)
  target_include_directories(nd_bench_ops_torch SYSTEM PRIVATE
    ${ND_PEERS_PREFIX}/include ${ND_PEERS_PREFIX}/include/torch/csrc/api/include)
  foreach(library torch_cpu c10 stdc++)
    target_link_libraries(nd_bench_ops_torch PRIVATE ${ND_PEERS_PREFIX}/lib/lib${library}.so)
  endforeach()
endif()
