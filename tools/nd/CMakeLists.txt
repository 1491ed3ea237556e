nd_find_sources(sources GLOB *.cpp)
add_executable(nd_tool ${sources})
target_link_libraries(nd_tool PRIVATE nd::onnx nd::routing CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
if(TARGET nd_mpi)
  add_dependencies(nd_tool nd_mpi)
endif()
target_compile_options(nd_tool PRIVATE ${ND_LIGHT_OPTIMIZATION})  # it only parses and prints

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(nd_tool PROPERTIES OUTPUT_NAME nd INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
