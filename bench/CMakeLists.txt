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

# libtorch brings its own OpenMP and C++ libraries, so it gets a process of its own.
set(ND_TORCH_PREFIX "" CACHE PATH "A conda environment with libtorch, to compare with")
if(ND_TORCH_PREFIX)
  nd_add_benchmark(ops_torch cases.cpp ops_torch.cpp)
  target_include_directories(nd_bench_ops_torch SYSTEM PRIVATE
    ${ND_TORCH_PREFIX}/include ${ND_TORCH_PREFIX}/include/torch/csrc/api/include)
  foreach(library torch_cpu c10 stdc++)
    target_link_libraries(nd_bench_ops_torch PRIVATE ${ND_TORCH_PREFIX}/lib/lib${library}.so)
  endforeach()
endif()
