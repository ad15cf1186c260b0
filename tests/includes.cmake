# Fails if an include points the wrong way. Run it with `cmake -P`.

cmake_minimum_required(VERSION 3.25)
get_filename_component(root "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)

# Complains of each line `#include <header>` or `#include "header"` under the folders that matches
# `subject` but not `allowed`.
function(check_includes folders subject allowed)
  foreach(folder IN LISTS folders)
    file(GLOB_RECURSE files RELATIVE "${root}"
         "${root}/${folder}/*pp" "${root}/${folder}/*.cu*" "${root}/${folder}/*.inc")
    foreach(file IN LISTS files)
      file(STRINGS "${root}/${file}" lines REGEX "^ *# *include *${subject}")
      foreach(line IN LISTS lines)
        if(NOT "${file}: ${line}" MATCHES "${allowed}")
          message(SEND_ERROR "${file} must not have ${line}")
        endif()
      endforeach()
    endforeach()
  endforeach()
endfunction()

# Of the project's headers, a folder may include its own, the public ones and those listed.
function(may_include folder)
  list(JOIN ARGN "|" others)
  check_includes(${folder} "\"" "\"(dagmill|${folder}|${others})/")
endfunction()

check_includes(include "[<\"]" "(<[a-z_]+>|\"dagmill/[a-z_]+\\.hpp\")")
may_include(kernels)
may_include(host/graph)
may_include(host/reference host/graph)
may_include(host/generate host/graph)
may_include(host/layers host/graph)
may_include(host/io host/graph host/layers)
may_include(host/draw host/graph host/io)
may_include(host/compile host/graph kernels)
may_include(host/codegen host/graph host/compile kernels)
may_include(host/runtime host/graph host/compile host/codegen kernels)
may_include(host/train host/graph host/generate host/compile host/runtime)
may_include(host/cli)
may_include(host/python)

# Only the runtime and training see the compiler and the runtime, and nothing sees the reference.
check_includes(host "\"(host/compile|kernels)/" "^host/(compile|codegen|runtime|train)/")
check_includes(host "\"host/runtime/" "^host/(runtime|train)/")
check_includes(host "\"host/reference/" "^host/reference/")
check_includes("host;kernels" "[<\"]hwy/" "^kernels/cpu/")
check_includes("host;kernels" "<(cuda|thrust)" "^(kernels/cuda/|host/runtime/cuda/)")
