# What the C and the Python interface share. It sees nd's public headers alone.

nd_find_sources(sources GLOB *.cpp)
add_library(nd_bindings OBJECT ${sources})
target_include_directories(nd_bindings PUBLIC ..)
target_link_libraries(nd_bindings PUBLIC nd::nd fmt::fmt)
target_compile_options(nd_bindings PRIVATE ${ND_LIGHT_OPTIMIZATION})
