# What every layer compiles with.
add_library(nd_internal INTERFACE)
target_include_directories(nd_internal INTERFACE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(nd_internal INTERFACE fmt::fmt Threads::Threads)

# GCC clears small objects with `rep stos`, whose start-up is a fifth of a small op's time.
include(CheckCXXCompilerFlag)
set(fast_memset -mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign)
check_cxx_compiler_flag(${fast_memset} ND_HAS_MEMSET_STRATEGY)
target_compile_options(nd_internal INTERFACE $<$<BOOL:${ND_HAS_MEMSET_STRATEGY}>:${fast_memset}>)

# A layer is a folder, built as the object library nd_<folder>. The rest of the arguments are the
# outside libraries that it may use.
function(nd_add_layer folder)
  nd_find_sources(sources GLOB_RECURSE ${folder}/*.cpp)
  add_library(nd_${folder} OBJECT ${sources})
  target_link_libraries(nd_${folder} PUBLIC nd_internal ${ARGN})
  target_compile_options(nd_${folder} PRIVATE -fno-semantic-interposition)
endfunction()

nd_add_layer(core OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
nd_add_layer(backend)
nd_add_layer(cpu OpenMP::OpenMP_CXX hwy::hwy nd_external::openblas_at_run_time nd_external::dnnl
  Boost::headers)
nd_add_layer(workspace Boost::headers)
nd_add_layer(array)
nd_add_layer(compile)
nd_add_layer(autograd)
nd_add_layer(primitive)
nd_add_layer(program)
nd_add_layer(trace)
nd_add_layer(ops Boost::headers)
nd_add_layer(linalg)
nd_add_layer(io ZLIB::ZLIB nlohmann_json::nlohmann_json nd_external::zip nd_external::dlpack)
nd_add_layer(nn)
nd_add_layer(train ZLIB::ZLIB Boost::headers nlohmann_json::nlohmann_json)

# Every op runs through these, so under a sanitizer the tests repay the time to optimize them.
if(ND_SANITIZE)
  foreach(layer core workspace array)
    target_compile_options(nd_${layer} PRIVATE -O1)
  endforeach()
endif()

if(ND_SANITIZE MATCHES undefined)
  foreach(layer cpu workspace io)
    target_compile_options(nd_${layer} PRIVATE -fsanitize=alignment -fno-sanitize-recover=alignment)
  endforeach()
endif()

target_compile_definitions(nd_backend PRIVATE
  ND_VERSION="${PROJECT_VERSION}" ND_HAS_CUDA_PLUGIN=$<BOOL:${ND_BUILDS_CUDA}>)
# Contraction would let a loop's body and its tail round differently.
target_compile_options(nd_cpu PRIVATE -fno-math-errno -ffp-contract=off)
# Each SIMD target is one more compilation of every kernel, and these would gain little.
set(unused_targets HWY_SSSE3|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)
if(hwy_VERSION VERSION_GREATER_EQUAL 1.1)
  string(APPEND unused_targets |HWY_AVX3_ZEN4|HWY_AVX3_SPR)
endif()
if(hwy_VERSION VERSION_GREATER_EQUAL 1.3)
  string(APPEND unused_targets |HWY_AVX10_2)
endif()
if(ND_SANITIZE)
  string(APPEND unused_targets |HWY_SSE4)  # the wider targets run the same code
  # Such a build runs where it is made, so it has no use for a target that this CPU lacks.
  file(STRINGS /proc/cpuinfo has_avx512 REGEX " avx512f " LIMIT_COUNT 1)
  if(NOT has_avx512)
    string(APPEND unused_targets |HWY_AVX3)
  endif()
endif()
target_compile_definitions(nd_cpu PUBLIC "HWY_DISABLED_TARGETS=(${unused_targets})")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # Turns off Highway's choice at run time, under which its NEON target needs the AES instructions.
  target_compile_definitions(nd_cpu PUBLIC TOOLCHAIN_MISS_SYS_AUXV_H)
endif()

add_library(nd SHARED)
add_library(nd::nd ALIAS nd)
target_link_libraries(nd PRIVATE
  nd_core nd_backend nd_cpu nd_workspace nd_array nd_compile nd_autograd nd_primitive nd_program
  nd_trace nd_ops nd_linalg nd_io nd_nn nd_train)
target_compile_features(nd PUBLIC cxx_std_20)
target_include_directories(nd PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# Threads run the library's code when they end, so it must never be unloaded. All symbols are bound
# at the start, since binding one in a real-time run could take the loader's lock.
target_link_options(nd PRIVATE LINKER:-z,nodelete LINKER:-z,now)
nd_set_library_properties(nd)

# Training has no dependency of its own, so its code is in the same file.
add_library(nd_train_interface INTERFACE)
add_library(nd::train ALIAS nd_train_interface)
target_link_libraries(nd_train_interface INTERFACE nd)
set_target_properties(nd_train_interface PROPERTIES EXPORT_NAME train)
