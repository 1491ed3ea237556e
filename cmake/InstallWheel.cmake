# What a wheel has beside the Python files: the extension, its stubs, the command, and in lib, all
# the libraries that they need but those of C and C++ themselves.

# Unlike a RUNPATH, an RPATH wins over LD_LIBRARY_PATH, which may have another nd.
function(nd_install_in_wheel target folder search_path)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH ${search_path} INSTALL_RPATH_USE_LINK_PATH OFF)
  set_property(TARGET ${target} PROPERTY VERSION)  # a wheel has no links, and would hold it twice
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
  install(TARGETS ${target} RUNTIME DESTINATION ${folder} COMPONENT wheel
    LIBRARY DESTINATION ${folder} COMPONENT wheel NAMELINK_SKIP)
endfunction()

foreach(library nd nd_onnx nd_routing)
  nd_install_in_wheel(${library} lib $ORIGIN)
endforeach()
nd_install_in_wheel(nd_tool bin $ORIGIN/../lib)
nd_install_in_wheel(_core . $ORIGIN/lib)
if(TARGET nd_cuda)
  add_dependencies(nd_tool nd_cuda)
  install(TARGETS nd_cuda DESTINATION lib COMPONENT wheel)  # it uses the system's CUDA
endif()
install(DIRECTORY ${PROJECT_BINARY_DIR}/python/nd/_core DESTINATION . COMPONENT wheel)

install(CODE "
  set(program [[$<TARGET_FILE:nd_tool>]])
  set(extension [[$<TARGET_FILE:_core>]])
  set(openblas [[${openblas_folder}/libopenblas.so.0]])
  set(patchelf [[${ND_PATCHELF}]])" COMPONENT wheel)
install(SCRIPT cmake/CarryLibraries.cmake COMPONENT wheel)
