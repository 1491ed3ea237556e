# nd::onnx is a library of its own, so that the core needs no protobuf. It compiles ONNX's schema
# itself and hides the result, which then cannot clash with another copy in the process.

cmake_path(GET ND_ONNX_SCHEMA PARENT_PATH schema_folder)

add_custom_command(OUTPUT onnx.pb.cc onnx.pb.h DEPENDS ${ND_ONNX_SCHEMA} VERBATIM
  COMMAND protobuf::protoc --cpp_out=lite:. -I ${schema_folder} ${ND_ONNX_SCHEMA})
add_custom_target(nd_onnx_generated DEPENDS onnx.pb.h)
add_library(nd_onnx_schema OBJECT ${CMAKE_CURRENT_BINARY_DIR}/onnx.pb.cc)
add_dependencies(nd_onnx_schema nd_onnx_generated)
target_include_directories(nd_onnx_schema SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(nd_onnx_schema PUBLIC protobuf::libprotobuf-lite)
target_compile_options(nd_onnx_schema PRIVATE -w ${ND_LIGHT_OPTIMIZATION})

nd_find_sources(sources GLOB_RECURSE *.cpp)
add_library(nd_onnx SHARED ${sources})
add_library(nd::onnx ALIAS nd_onnx)
target_link_libraries(nd_onnx PUBLIC nd PRIVATE $<BUILD_INTERFACE:nd_internal> $<BUILD_INTERFACE:nd_onnx_schema>
  $<BUILD_INTERFACE:Boost::headers>)
target_compile_options(nd_onnx PRIVATE ${ND_LIGHT_OPTIMIZATION})
nd_set_library_properties(nd_onnx)
set_target_properties(nd_onnx PROPERTIES EXPORT_NAME onnx INSTALL_RPATH $ORIGIN)
