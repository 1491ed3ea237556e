# Each example is also a test, and the docs quote from them.
find_package(GTest CONFIG REQUIRED)

function(nd_add_example name)
  add_executable(${name} ${name}.cpp)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" ARGUMENTS)
  target_link_libraries(${name} PRIVATE nd::nd ${arg_UNPARSED_ARGUMENTS})
  add_test(NAME example_${name} COMMAND ${name} ${arg_ARGUMENTS})
endfunction()

nd_add_example(arrays)
nd_add_example(serving_loop)
nd_add_example(ring_pipeline Threads::Threads)
nd_add_example(own_layer nd::train)
nd_add_example(own_op)
nd_add_example(audio_blocks)
nd_add_example(run_model nd::onnx ARGUMENTS ${ND_ONNX_TEST_DATA}/node/test_relu/model.onnx)
nd_add_example(workspace_test GTest::gtest_main)
