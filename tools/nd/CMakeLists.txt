find_package(CLI11 2.1 CONFIG REQUIRED)

add_executable(nd_tool main.cpp common.cpp info_command.cpp progress.cpp run_command.cpp
  terminal.cpp train_command.cpp train_settings.cpp)
target_link_libraries(nd_tool PRIVATE nd::onnx nd::train CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
target_compile_options(nd_tool PRIVATE -O1)  # it only parses and prints, and builds twice as fast so

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(nd_tool PROPERTIES OUTPUT_NAME nd INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
