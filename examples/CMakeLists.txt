# Each example is also a test, and the docs quote from them.
find_package(GTest CONFIG REQUIRED)

function(nd_add_example name)
  add_executable(${name} ${name}.cpp)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" ARGUMENTS)
  target_link_libraries(${name} PRIVATE nd::nd ${arg_UNPARSED_ARGUMENTS})
  add_test(NAME example_${name} COMMAND ${name} ${arg_ARGUMENTS})
endfunction()

nd_add_example(tutorial nd::onnx nd::train)
nd_add_example(arrays)
nd_add_example(serving_loop)
nd_add_example(ring_pipeline Threads::Threads)
nd_add_example(own_layer nd::train)
nd_add_example(own_op)
nd_add_example(differential_equation nd::train)
nd_add_example(reused_layers)
nd_add_example(compiled_loop nd::train)
if(TARGET nd_simulator)
  add_test(NAME example_compiled_loop_simulated COMMAND compiled_loop)
  set_tests_properties(example_compiled_loop_simulated PROPERTIES
    ENVIRONMENT ND_CUDA_PLUGIN=$<TARGET_FILE:nd_simulator> LABELS simulated)
endif()
nd_add_example(audio_blocks)
nd_add_example(kalman_filter)
nd_add_example(spectrogram)
nd_add_example(own_training nd::train ARGUMENTS waves)
add_test(NAME example_own_training_reset COMMAND ${CMAKE_COMMAND} -E rm -rf waves)
set_tests_properties(example_own_training_reset PROPERTIES FIXTURES_SETUP waves)
set_tests_properties(example_own_training PROPERTIES FIXTURES_REQUIRED waves)
nd_add_example(low_precision nd::train)
nd_add_example(own_task nd::train)
nd_add_example(run_model nd::onnx ARGUMENTS ${ND_ONNX_TEST_DATA}/node/test_relu/model.onnx)
nd_add_example(workspace_test GTest::gtest_main)

enable_language(C)
add_executable(fit_line fit_line.c)
target_link_libraries(fit_line PRIVATE nd::c)
target_compile_options(fit_line PRIVATE -std=c99 -pedantic-errors -Wall -Wextra -Werror)
add_test(NAME example_fit_line COMMAND fit_line)

if(ND_WITH_PYTHON)
  foreach(name train_network array_api)
    nd_add_python_test(example_${name} ${CMAKE_CURRENT_SOURCE_DIR}/${name}.py)
  endforeach()
endif()

# scripts/test-peers compares its tokens with ONNX Runtime's.
add_executable(generate generate.cpp)
target_link_libraries(generate PRIVATE nd::onnx)

# It needs a pretrained model, so scripts/test-fine-tuning runs it.
add_executable(fine_tune fine_tune.cpp)
target_link_libraries(fine_tune PRIVATE nd::onnx nd::train)

# An untrained model has a loss above 3, and writes a jumble of these letters.
string(REPEAT "the quick brown fox jumps over the lazy dog. " 8 text)
file(CONFIGURE OUTPUT fox.txt CONTENT "${text}")
nd_add_example(char_gpt nd::train ARGUMENTS fox.txt 200 8 32 1)
set_tests_properties(example_char_gpt PROPERTIES
  PASS_REGULAR_EXPRESSION "step 200: [^\n]* text 0[.][0-7].*jumps over the lazy")

# Its beams hold all tours of this rectangle, so any model finds the shortest.
file(CONFIGURE OUTPUT rectangle.tsp CONTENT
  "DIMENSION: 4\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n1 0 0\n2 30 40\n3 30 0\n4 0 40\n")
nd_add_example(solve_tours nd::routing ARGUMENTS rectangle.tsp tsp4)
add_test(NAME example_solve_tours_reset COMMAND ${CMAKE_COMMAND} -E rm -rf tsp4)
add_test(NAME example_solve_tours_model COMMAND nd_tool route train --graph-size 4 --embedding-dim 8
  --steps 1 --batch-size 2 --val-size 2 --out tsp4)
set_tests_properties(example_solve_tours_reset PROPERTIES FIXTURES_SETUP no_tsp4)
set_tests_properties(example_solve_tours_model PROPERTIES FIXTURES_REQUIRED no_tsp4 FIXTURES_SETUP tsp4)
set_tests_properties(example_solve_tours PROPERTIES FIXTURES_REQUIRED tsp4
  PASS_REGULAR_EXPRESSION "costs: .140")
