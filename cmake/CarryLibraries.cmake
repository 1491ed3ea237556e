# Run when a wheel is installed. It copies the libraries that `program`, `extension` and `openblas`
# need into lib, under names of their own. A process has one library for each name, so with the
# usual ones, another package could get our libcrypto or libgomp in place of its own.

set(package $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX})
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${program} MODULES ${extension} ${openblas}
  RESOLVED_DEPENDENCIES_VAR libraries CONFLICTING_DEPENDENCIES_PREFIX twice
  PRE_EXCLUDE_REGEXES "^(ld-linux.*|lib(c|dl|gcc_s|m|mvec|pthread|rt|stdc[+]+))[.]so")
foreach(name IN LISTS twice_FILENAMES)
  list(GET twice_${name} 0 first)
  list(APPEND libraries ${first})
endforeach()
list(FILTER libraries EXCLUDE REGEX "/libnd(_[a-z]+)?[.]so[^/]*$")

function(patch)
  execute_process(COMMAND ${patchelf} ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

foreach(library IN LISTS libraries openblas)
  cmake_path(GET library FILENAME name)
  string(REGEX REPLACE "^lib" "libnd-" own_name ${name})
  list(APPEND renaming --replace-needed ${name} ${own_name})
  set(copy ${package}/lib/${own_name})
  if(library STREQUAL openblas)
    set(copy ${package}/lib/${name})  # by which the core opens it
  endif()
  file(REAL_PATH ${library} library)
  file(COPY_FILE ${library} ${copy})
  patch(--set-soname ${own_name} ${copy})
  patch(--force-rpath --set-rpath $ORIGIN ${copy})
endforeach()

# The same goes for nd's own, beside an nd that is installed for C or C++.
file(GLOB own RELATIVE ${package}/lib ${package}/lib/libnd.so.* ${package}/lib/libnd_*.so.*)
foreach(name IN LISTS own)
  string(REGEX REPLACE "^libnd" "libnd-wheel" own_name ${name})
  list(APPEND renaming --replace-needed ${name} ${own_name})
  file(RENAME ${package}/lib/${name} ${package}/lib/${own_name})
  patch(--set-soname ${own_name} ${package}/lib/${own_name})
endforeach()

file(GLOB binaries ${package}/lib/* ${package}/bin/* ${package}/*.so)
foreach(binary IN LISTS binaries)
  patch(${renaming} ${binary})
endforeach()
