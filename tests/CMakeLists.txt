find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)
nd_find_library(random123 HEADER Random123/philox.h)

add_library(nd_test_support INTERFACE)
target_include_directories(nd_test_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(nd_test_support INTERFACE GTest::gmock GTest::gtest_main rapidcheck)

# Builds the sources of one folder as the program nd_test_<folder>, linked to the other arguments.
function(nd_add_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(nd_test_${folder} ${sources})
  target_link_libraries(nd_test_${folder} PRIVATE nd_test_support ${ARGN})
  target_compile_options(nd_test_${folder} PRIVATE -O1)  # tests take longer to build than to run
endfunction()

nd_add_tests(cpu nd_core nd_cpu nd_external::random123)
