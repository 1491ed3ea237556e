# The core opens this from its own folder, and only under a launcher.
add_library(nd_mpi MODULE plugin.cpp)
target_include_directories(nd_mpi PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(nd_mpi PRIVATE MPI::MPI_CXX)
get_target_property(core_folder nd LIBRARY_OUTPUT_DIRECTORY)
if(NOT core_folder)
  get_target_property(core_folder nd BINARY_DIR)
endif()
set_target_properties(nd_mpi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${core_folder} INSTALL_RPATH_USE_LINK_PATH ON)
