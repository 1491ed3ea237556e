# The core opens this from its own folder, and only under a launcher.
add_library(nd_mpi MODULE plugin.cpp)
target_include_directories(nd_mpi PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(nd_mpi PRIVATE MPI::MPI_CXX)
nd_place_plugin(nd_mpi)
