# What every layer compiles with.
add_library(nd_internal INTERFACE)
target_include_directories(nd_internal INTERFACE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(nd_internal INTERFACE fmt::fmt Threads::Threads)

# A layer is a folder, built as the object library nd_<folder>. The rest of the arguments are the
# outside libraries that it may use.
function(nd_add_layer folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(nd_${folder} OBJECT ${sources})
  target_link_libraries(nd_${folder} PUBLIC nd_internal ${ARGN})
  target_compile_options(nd_${folder} PRIVATE -fno-semantic-interposition)
endfunction()

nd_add_layer(core OpenMP::OpenMP_CXX)
nd_add_layer(backend)
nd_add_layer(cpu OpenMP::OpenMP_CXX hwy::hwy nd_external::openblas nd_external::dnnl)
nd_add_layer(workspace Boost::headers)
nd_add_layer(array)

target_compile_definitions(nd_backend PRIVATE ND_VERSION="${PROJECT_VERSION}")
target_compile_options(nd_cpu PRIVATE -fno-math-errno)
# Each SIMD target is one more compilation of every kernel, and these would gain little.
target_compile_definitions(nd_cpu PUBLIC
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
