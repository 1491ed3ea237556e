# Fails unless each C++, C or Python block of the docs is a passage of an example, which the tests compile and
# run, and unless each link to a file leads somewhere.
#
#   cmake -DROOT=<the project's folder> -P check_docs.cmake

cmake_minimum_required(VERSION 3.22)

function(read_unindented path variable)
  file(READ ${path} text)
  string(REGEX REPLACE "\n +" "\n" text "${text}")
  set(${variable} "${text}" PARENT_SCOPE)
endfunction()

file(GLOB examples ${ROOT}/examples/*.cpp ${ROOT}/examples/*.c ${ROOT}/examples/*.py)
foreach(example IN LISTS examples)
  read_unindented(${example} text)
  string(APPEND compiled "${text}")
endforeach()

file(GLOB pages ${ROOT}/README.md ${ROOT}/CHANGELOG.md ${ROOT}/docs/*.md)
foreach(page IN LISTS pages)
  read_unindented(${page} text)

  cmake_path(GET page PARENT_PATH folder)
  string(REPLACE "](" "<link>" prose "${text}")
  string(REGEX MATCHALL "<link>[^)#:]+[)#]" links "${prose}")
  foreach(link IN LISTS links)
    string(REGEX REPLACE "<link>(.*).$" "\\1" target "${link}")
    if(NOT EXISTS ${folder}/${target})
      message(SEND_ERROR "${page} links to ${target}, which does not exist")
    endif()
  endforeach()

  while(text MATCHES "```(c|cpp|python)\n([^`]*)```(.*)")
    set(block "${CMAKE_MATCH_2}")
    set(text "${CMAKE_MATCH_3}")
    string(FIND "${compiled}" "${block}" position)
    if(position EQUAL -1 AND NOT block MATCHES "^import torch")  # the tests have no PyTorch
      message(SEND_ERROR "${page} shows code that is in no example:\n${block}")
    endif()
  endwhile()
endforeach()
