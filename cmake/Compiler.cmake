# Compiler settings for nd's own targets. None of them reaches a project that links nd.

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
  endif()
  find_program(ND_CCACHE ccache)
  if(ND_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${ND_CCACHE})
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${ND_CCACHE})
  endif()
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
elseif(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  add_compile_options(-O3)  # a parent project with no build type still expects a fast library
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

set(warnings -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  list(APPEND warnings -Wno-sign-conversion)  # GCC's -Wconversion leaves it out
endif()
# In a batch, a local name may be that of another file's constant, and GCC takes each source for a
# header. scripts/lint sees the files one by one.
if(ND_BATCHES)
  list(REMOVE_ITEM warnings -Wshadow)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    list(APPEND warnings -Wshadow=local -Wno-subobject-linkage)
  endif()
endif()
if(ND_WARNINGS_AS_ERRORS)
  list(APPEND warnings -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings}>")

if(ND_SANITIZE)
  add_compile_options(-fsanitize=${ND_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ND_SANITIZE})
  if(ND_SANITIZE MATCHES undefined)
    # These take a third of the time to compile. The layers that handle raw bytes get the last back.
    add_compile_options(-fno-sanitize=vptr,null,alignment)
  endif()
else()
  # For code that takes longer to build than to run. Under a sanitizer, even this doubles that time.
  set(ND_LIGHT_OPTIMIZATION -O1)
endif()

# The version script hides the standard library's templates, which the visibility flags cannot.
# A further argument is another script.
function(nd_set_library_properties library)
  set(scripts ${ARGN} ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  list(GET scripts 0 version_script)
  target_link_options(${library} PRIVATE
    LINKER:--version-script=${version_script} LINKER:-Bsymbolic-functions)
  set_target_properties(${library} PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    LINK_DEPENDS ${version_script} INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()

# A plug-in lies beside the core library, in the build and when it is installed. Further arguments
# go to install().
function(nd_place_plugin plugin)
  get_target_property(folder nd LIBRARY_OUTPUT_DIRECTORY)
  if(NOT folder)
    get_target_property(folder nd BINARY_DIR)
  endif()
  set_target_properties(${plugin} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder} INSTALL_RPATH_USE_LINK_PATH ON)
  if(NOT ND_INSTALL)
    set(optional OPTIONAL)  # it may not be needed, and is then not built
  endif()
  install(TARGETS ${plugin} DESTINATION ${CMAKE_INSTALL_LIBDIR} ${ARGN} ${optional})
endfunction()
