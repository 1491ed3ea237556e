find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)
nd_find_library(random123 HEADER Random123/philox.h)

add_compile_options(${ND_LIGHT_OPTIMIZATION})

add_library(nd_test_support OBJECT support/heap_probe.cpp)
target_include_directories(nd_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(nd_test_support PUBLIC GTest::gmock GTest::gtest_main rapidcheck)
if(ND_SANITIZE)
  target_compile_definitions(nd_test_support PUBLIC ND_SANITIZED)
endif()

add_library(nd_test_clean_slate OBJECT support/clean_slate.cpp)
target_link_libraries(nd_test_clean_slate PUBLIC nd::nd GTest::gtest)

add_library(nd_test_onnx_model OBJECT support/onnx_model.cpp)
target_include_directories(nd_test_onnx_model PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(nd_test_onnx_model PUBLIC nd::onnx nd_onnx_schema GTest::gtest)
set(onnx_support nd_test_onnx_model nd_onnx_schema)
find_path(ND_ONNX_TEST_DATA node/test_abs PATHS /usr/share/libonnx-testdata/data REQUIRED
  DOC "ONNX's conformance cases")

# Builds the sources of one folder as the program nd_test_<folder>, linked to the other arguments.
# Two subfolders are built by themselves.
function(nd_build_tests folder)
  nd_find_sources(sources GLOB_RECURSE ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "tests[/_]${folder}[/_](planner|simulator)[/_][^/]*$")
  string(REPLACE / _ name ${folder})
  add_executable(nd_test_${name} ${sources})
  target_link_libraries(nd_test_${name} PRIVATE nd_test_support ${ARGN})
endfunction()

function(nd_add_tests folder)
  nd_build_tests(${ARGV})
  string(REPLACE / _ name ${folder})
  add_test(NAME ${name} COMMAND nd_test_${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1" TIMEOUT 900)
endfunction()

# These look inside a layer, and link its objects.
nd_add_tests(cpu nd_core nd_cpu nd_external::random123)
nd_add_tests(workspace/planner nd_core nd_backend nd_cpu nd_workspace)

# These use the shared library as any program would.
nd_add_tests(workspace nd_test_clean_slate)
nd_add_tests(array nd_test_clean_slate)
nd_add_tests(ops nd_test_clean_slate)
nd_add_tests(linalg nd_test_clean_slate)
nd_add_tests(compile nd_test_clean_slate nd::train)
nd_add_tests(io  nd_test_clean_slate nd_external::dlpack)
nd_add_tests(nn nd_test_clean_slate)
nd_add_tests(train nd_test_clean_slate nd::train)
target_compile_definitions(nd_test_train PRIVATE ND_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/train/fixtures")
nd_add_tests(routing nd_test_clean_slate nd::routing)
nd_add_tests(onnx nd_test_clean_slate nd::train ${onnx_support} ${CMAKE_DL_LIBS})
target_compile_definitions(nd_test_onnx PRIVATE ND_ONNX_TEST_DATA="${ND_ONNX_TEST_DATA}")
nd_add_tests(c nd_test_clean_slate nd::c nd::onnx nd_external::dlpack)
nd_add_tests(tool nd_test_clean_slate ${onnx_support} nd::routing nlohmann_json::nlohmann_json)
target_compile_definitions(nd_test_tool PRIVATE ND_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/tool/fixtures")
add_dependencies(nd_test_tool nd_tool)

# scripts/test-peers compares its results with NumPy's.
if(NOT ND_SANITIZE)
  add_executable(nd_numpy_ops peers/numpy_ops.cpp)
  target_link_libraries(nd_numpy_ops PRIVATE nd::nd)
endif()

if(ND_HAS_CUDA_HEADERS)
  find_package(Boost CONFIG REQUIRED COMPONENTS context)
  add_subdirectory(device/simulator)
endif()

add_custom_target(nd_gpu_tests)  # all that the tests labelled gpu need
if(TARGET nd_cuda)
  add_dependencies(nd_gpu_tests nd_cuda)
endif()

set(not_simulated RealGpu.*)
if(ND_SANITIZE STREQUAL thread)
  string(APPEND not_simulated :Kernels.*:AttentionOnGpu.*:Training.Gives*)  # long, and on one thread
endif()

# Runs a program's tests on the simulated GPU, and on a real one, where they skip if there is none.
# Further arguments are a launcher.
function(nd_test_on_gpus name program filter)
  add_dependencies(nd_gpu_tests ${program})
  if(TARGET nd_simulator)
    add_dependencies(${program} nd_simulator)
    add_test(NAME ${name}_simulated COMMAND ${ARGN} $<TARGET_FILE:${program}> --gtest_brief=1 --gtest_filter=${filter}-${not_simulated})
    set_tests_properties(${name}_simulated PROPERTIES LABELS simulated TIMEOUT 900
      ENVIRONMENT "ND_TEST_ON_GPU=1;ND_NO_SKIPS=1;ND_CUDA_PLUGIN=$<TARGET_FILE:nd_simulator>")
  endif()
  add_test(NAME ${name}_gpu COMMAND ${ARGN} $<TARGET_FILE:${program}> --gtest_brief=1 --gtest_filter=${filter}-Simulated.*)
  set_tests_properties(${name}_gpu PROPERTIES LABELS gpu TIMEOUT 900 ENVIRONMENT ND_TEST_ON_GPU=1
    SKIP_REGULAR_EXPRESSION "tests need a GPU" RESOURCE_LOCK gpu)
endfunction()

nd_build_tests(device nd_test_clean_slate nd::routing ${CMAKE_DL_LIBS})
nd_test_on_gpus(device nd_test_device *)
nd_test_on_gpus(compile nd_test_compile *)
nd_test_on_gpus(ops  nd_test_ops Table/*:Composed.*)
nd_test_on_gpus(onnx nd_test_onnx Conformance.PassesEach*:Conformance.Gives*:Optimization.*:Narrow.*:Export.Recovers*:Gradients.*:ControlFlow.*:RandomOperators.*:Trainable.*:OnGpu.*:RealGpu.*)
nd_test_on_gpus(tool nd_test_tool *OnAGpu)

# Open MPI is not built for the sanitizers, which report its leaks.
if(TARGET nd_mpi AND NOT ND_SANITIZE)
  add_executable(nd_test_ranks ranks/ranks_test.cpp)
  target_link_libraries(nd_test_ranks PRIVATE nd_test_support nd_test_clean_slate nd::train ${CMAKE_DL_LIBS})
  add_dependencies(nd_test_ranks nd_mpi)
  set(launcher ${MPIEXEC_EXECUTABLE} --allow-run-as-root --oversubscribe --bind-to none
    --mca btl self,vader --mca btl_vader_single_copy_mechanism none -n)
  foreach(ranks 2 3)
    add_test(NAME ranks_${ranks} COMMAND ${launcher} ${ranks} $<TARGET_FILE:nd_test_ranks> --gtest_brief=1)
    set_tests_properties(ranks_${ranks} PROPERTIES TIMEOUT 300)
    nd_test_on_gpus(ranks_${ranks} nd_test_ranks * ${launcher} ${ranks})
  endforeach()
  list(JOIN launcher " " launcher)
  target_compile_definitions(nd_test_tool PRIVATE ND_LAUNCHER="${launcher}")
  nd_test_on_gpus(tool_ranks nd_test_tool *RanksOnGpus)
endif()

if(ND_WITH_PYTHON)
  nd_add_python_test(python -m pytest --quiet ${CMAKE_CURRENT_SOURCE_DIR}/python)
  nd_add_python_test(python_types -m mypy --cache-dir mypy
    --config-file ${PROJECT_SOURCE_DIR}/pyproject.toml nd ${PROJECT_SOURCE_DIR}/examples)
endif()

add_test(NAME docs COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/docs/check_docs.cmake)

# scripts/test-packages builds these from outside. Here they are only declared, for the linter.
add_library(nd_consumer OBJECT EXCLUDE_FROM_ALL packaging/consumer.cpp packaging/minimal.cpp)
target_link_libraries(nd_consumer PRIVATE nd::onnx nd::routing)
