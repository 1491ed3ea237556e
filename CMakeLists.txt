cmake_minimum_required(VERSION 3.22)
project(nd
  VERSION 0.1.0
  DESCRIPTION "A tensor engine whose arrays live in memory workspaces"
  LANGUAGES CXX)

option(BUILD_TESTING "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(ND_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(ND_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
set(ND_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(src)
add_subdirectory(tools/nd)

# A project that takes nd in through FetchContent has a BUILD_TESTING of its own.
if(BUILD_TESTING AND PROJECT_IS_TOP_LEVEL)
  enable_testing()
  add_subdirectory(tests)
endif()
