# Install rules, the CMake and pkg-config packages, and CPack. An installed tree can be moved.

include(CMakePackageConfigHelpers)

install(TARGETS nd nd_train_interface nd_routing EXPORT nd)
if(ND_WITH_ONNX)
  install(TARGETS nd_onnx nd_c EXPORT nd)
  set(pkgconfig_c_library -lnd_c)
  install(TARGETS nd_tool)
endif()
install(DIRECTORY include/nd TYPE INCLUDE)
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(DIRECTORY examples TYPE DOC FILES_MATCHING PATTERN *.[ch]pp PATTERN *.c PATTERN *.py)

# The library is shared and its headers include no other's, so the exported targets are all of it.
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/nd)
install(EXPORT nd NAMESPACE nd:: FILE ndConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(ndConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/ndConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH pkgconfig_to_include
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/nd.pc.in nd.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/nd.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  # Without the CUDA plug-in, which would tie a package to one version of the toolkit.
  set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} nd Unspecified /)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The nd maintainers")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)  # also makes the package run ldconfig
  set(CPACK_DEBIAN_PACKAGE_DEPENDS libopenblas0-openmp)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS dataset-fashion-mnist)
  include(CPack)
endif()
