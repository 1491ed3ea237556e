# What the C and the Python interface share. It uses nd's public headers alone.

nd_find_sources(sources GLOB *.cpp)
add_library(nd_bindings OBJECT ${sources})
target_link_libraries(nd_bindings PUBLIC nd::nd nd_internal)
target_compile_options(nd_bindings PRIVATE ${ND_LIGHT_OPTIMIZATION})
