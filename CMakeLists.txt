cmake_minimum_required(VERSION 3.22)
project(nd
  VERSION 0.1.0
  DESCRIPTION "A tensor engine whose arrays live in memory workspaces"
  LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests and examples" ON)
endif()
option(ND_WITH_ONNX "Build nd::onnx, which needs protobuf, and the nd command, which needs that" ON)
option(ND_WITH_MPI "Build the plug-in for training on several ranks, if MPI is found" ON)
option(ND_WITH_CUDA "Build the plug-in for GPUs, if the CUDA Toolkit and cuDNN are found"
  ${PROJECT_IS_TOP_LEVEL})
option(ND_INSTALL "Build and install all of nd, and not only the libraries that a program links"
  ${PROJECT_IS_TOP_LEVEL})
option(ND_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(ND_BATCHES "Compile neighbouring sources as one file, which is much faster" ON)
option(ND_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
set(ND_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")

if(NOT ND_WITH_ONNX AND (ND_BUILD_BENCHMARKS OR (BUILD_TESTING AND PROJECT_IS_TOP_LEVEL)))
  message(FATAL_ERROR "BUILD_TESTING and ND_BUILD_BENCHMARKS need ND_WITH_ONNX")
endif()

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Batches.cmake)
include(cmake/Dependencies.cmake)
if(ND_WITH_CUDA)
  include(cmake/Cuda.cmake)
endif()

add_subdirectory(src)
add_subdirectory(src/routing)
if(ND_BUILDS_CUDA)
  add_subdirectory(src/cuda)
endif()
if(ND_WITH_MPI AND MPI_CXX_FOUND)
  add_subdirectory(src/mpi)
endif()
if(ND_WITH_ONNX)
  add_subdirectory(src/onnx)
  add_subdirectory(tools/nd)
endif()
if(ND_INSTALL)
  include(cmake/Install.cmake)
else()
  include(cmake/InstallLinked.cmake)
endif()
if(NOT PROJECT_IS_TOP_LEVEL)
  include(cmake/ParentRunPaths.cmake)
endif()

# A project that takes nd in through FetchContent has a BUILD_TESTING of its own.
if(BUILD_TESTING AND PROJECT_IS_TOP_LEVEL)
  enable_testing()
  add_subdirectory(tests)
  if(NOT ND_SANITIZE)  # the tests cover what they call
    add_subdirectory(examples)
  endif()
endif()
if(ND_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
