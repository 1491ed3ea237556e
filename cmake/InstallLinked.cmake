# Without ND_INSTALL, a project builds and installs only those of nd's libraries that it links.

foreach(target nd_routing nd_onnx nd_onnx_schema nd_bindings nd_c nd_tool nd_mpi)
  if(TARGET ${target})
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endforeach()
if(TARGET nd_mpi)
  add_dependencies(nd_train_interface nd_mpi)
endif()

install(TARGETS nd LIBRARY NAMELINK_SKIP)
install(TARGETS nd_routing LIBRARY NAMELINK_SKIP OPTIONAL)
if(TARGET nd_onnx)
  install(TARGETS nd_onnx nd_c LIBRARY NAMELINK_SKIP OPTIONAL)
endif()
