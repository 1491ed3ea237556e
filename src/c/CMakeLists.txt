# nd::c sees nd's public headers and the table of ops alone.

nd_find_sources(sources GLOB *.cpp)
add_library(nd_c SHARED ${sources})
add_library(nd::c ALIAS nd_c)
target_include_directories(nd_c PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(nd_c PRIVATE nd::onnx $<BUILD_INTERFACE:nd_bindings>)
target_compile_definitions(nd_c PRIVATE ND_VERSION="${PROJECT_VERSION}")
target_compile_options(nd_c PRIVATE ${ND_LIGHT_OPTIMIZATION})
target_link_options(nd_c PRIVATE LINKER:-z,nodelete LINKER:-z,now)  # as for the core
nd_set_library_properties(nd_c ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(nd_c PROPERTIES EXPORT_NAME c INSTALL_RPATH $ORIGIN)
