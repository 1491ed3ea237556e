# The extension nd._core and its stubs. The build folder gets the whole package, in python/nd.

execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3.1 CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/nd)
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${package}/bin SYMBOLIC)
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/nd nd/*.py nd/py.typed)
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/nd/${module} ${package}/${module} SYMBOLIC)
endforeach()

nd_find_sources(sources GLOB src/*.cpp)
nanobind_add_module(_core NB_DOMAIN nd NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE nd::onnx nd::train nd_bindings)
target_compile_definitions(_core PRIVATE ND_VERSION="${PROJECT_VERSION}")
target_compile_options(_core PRIVATE -O2)
target_compile_options(nanobind-static PRIVATE -w -O1)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})

list(TRANSFORM modules PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/nd/)
nanobind_add_stub(nd_python MODULE nd._core RECURSIVE INCLUDE_PRIVATE
  PYTHON_PATH ${CMAKE_CURRENT_BINARY_DIR} OUTPUT_PATH ${package}
  OUTPUT ${package}/_core/__init__.pyi DEPENDS _core ${modules})

# A test that runs Python with the further arguments, on the package in the build folder.
function(nd_add_python_test name)
  set(folder ${PROJECT_BINARY_DIR}/python)
  add_test(NAME ${name} COMMAND ${Python_EXECUTABLE} -B ${ARGN} WORKING_DIRECTORY ${folder})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600
    ENVIRONMENT "PYTHONPATH=${folder};PYTHONDONTWRITEBYTECODE=1;SCIPY_ARRAY_API=1")
endfunction()
