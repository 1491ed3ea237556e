# Every dependency comes from the system. Nothing is vendored or downloaded.

# Notes the Debian package of a dependency, unless the variable says that it was found.
function(nd_need found package)
  if(NOT ${found})
    set_property(GLOBAL APPEND PROPERTY ND_MISSING_PACKAGES ${package})
  endif()
endfunction()

# The further arguments go to find_package.
macro(nd_find_package package name)
  find_package(${name} ${ARGN} QUIET)
  nd_need(${name}_FOUND ${package})
endmacro()

find_package(Threads REQUIRED)
nd_find_package(libgomp1 OpenMP COMPONENTS CXX)
nd_find_package(libboost-dev Boost 1.74 CONFIG)
nd_find_package(libfmt-dev fmt 8 CONFIG)
nd_find_package(libhwy-dev hwy 1.0 CONFIG)
nd_find_package(nlohmann-json3-dev nlohmann_json 3.10 CONFIG)
nd_find_package(zlib1g-dev ZLIB)
if(ND_WITH_ONNX)
  find_package(Protobuf CONFIG QUIET)
  if(NOT Protobuf_FOUND)
    nd_find_package(libprotobuf-dev Protobuf)
    nd_need(Protobuf_PROTOC_EXECUTABLE protobuf-compiler)
  endif()
  find_file(ND_ONNX_SCHEMA onnx.proto PATH_SUFFIXES onnx DOC "ONNX's onnx.proto")
  nd_need(ND_ONNX_SCHEMA libonnx-dev)
  nd_find_package(libcli11-dev CLI11 2.1 CONFIG)
endif()
if(ND_WITH_PYTHON)
  nd_find_package(python3-dev Python 3.11 COMPONENTS Interpreter Development.Module)
endif()
if(SKBUILD AND PROJECT_IS_TOP_LEVEL)
  find_program(ND_PATCHELF patchelf)
  nd_need(ND_PATCHELF patchelf)
endif()
if(ND_WITH_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI COMPONENTS CXX)
endif()

# Finds a library by its files, for those whose own CMake package is absent or asks for more than
# nd uses: Debian's oneDNN wants the OpenCL headers, and its libzip three command-line tools.
function(nd_find_library name)
  if(TARGET nd_external::${name})
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HEADER;LIBRARY;PACKAGE" "SUFFIXES")
  if(NOT arg_PACKAGE)
    set(required REQUIRED)
  endif()
  find_path(ND_${name}_INCLUDE_DIR ${arg_HEADER} PATH_SUFFIXES ${arg_SUFFIXES} ${required})
  nd_need(ND_${name}_INCLUDE_DIR "${arg_PACKAGE}")
  add_library(nd_external::${name} INTERFACE IMPORTED)
  target_include_directories(nd_external::${name} INTERFACE ${ND_${name}_INCLUDE_DIR})
  if(arg_LIBRARY)
    find_library(ND_${name}_LIBRARY ${arg_LIBRARY} PATH_SUFFIXES ${arg_SUFFIXES} ${required})
    nd_need(ND_${name}_LIBRARY "${arg_PACKAGE}")
    target_link_libraries(nd_external::${name} INTERFACE ${ND_${name}_LIBRARY})
  endif()
endfunction()

# Debian keeps each threading flavour of OpenBLAS in a folder, and prefers the pthread one when
# several are installed. Naming the folder puts the OpenMP one in the run path.
nd_find_library(openblas HEADER openblas_config.h LIBRARY openblas PACKAGE libopenblas-openmp-dev
  SUFFIXES openblas-openmp openblas)
# The core opens it at run time, so it takes the headers and that folder, but does not link it.
cmake_path(GET ND_openblas_LIBRARY PARENT_PATH openblas_folder)
add_library(nd_external::openblas_at_run_time INTERFACE IMPORTED)
target_include_directories(nd_external::openblas_at_run_time INTERFACE ${ND_openblas_INCLUDE_DIR})
target_link_directories(nd_external::openblas_at_run_time INTERFACE ${openblas_folder})
nd_find_library(dnnl HEADER oneapi/dnnl/dnnl.h LIBRARY dnnl PACKAGE libdnnl-dev)
nd_find_library(zip HEADER zip.h LIBRARY zip PACKAGE libzip-dev)
nd_find_library(dlpack HEADER dlpack/dlpack.h PACKAGE libdlpack-dev)

get_property(missing GLOBAL PROPERTY ND_MISSING_PACKAGES)
if(missing)
  list(REMOVE_DUPLICATES missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "nd needs packages that this system lacks. On Debian or Ubuntu, run:\n"
    "  sudo apt-get install ${missing}\n"
    "For other systems, docs/install.md lists the libraries.")
endif()
