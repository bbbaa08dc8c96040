# The archive of `make package`: each program built whole for three kinds of x86-64, behind a launcher.
cmake_minimum_required(VERSION 3.22)
cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH checkout)
include(version.cmake)
project(gradus VERSION ${version} LANGUAGES CXX)
if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  message(FATAL_ERROR "The archive is for Linux on x86-64. Elsewhere, use `make` and `cmake --install build`.")
endif()

include(ExternalProject)
include(programs.cmake)
set(JOBS 2 CACHE STRING "How many compilers run at a time")

# Only the C library is left to the user's system. libcurl, MPI and Arrow would each bring dozens more.
set(options -DGRADUS_STATIC=ON -DGRADUS_TESTS=OFF -DGRADUS_CUDA=OFF -DGRADUS_MPI=OFF -DCMAKE_DISABLE_FIND_PACKAGE_CURL=ON
            -DCMAKE_DISABLE_FIND_PACKAGE_Parquet=ON -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
set(earlier "")
foreach(level "baseline;x86-64;" "avx2;x86-64-v3;" "avx512bf16;x86-64-v4;-mavx512bf16")
  list(POP_FRONT level name march flags)
  set(folder ${PROJECT_BINARY_DIR}/${name})
  ExternalProject_Add(
    ${name} SOURCE_DIR ${checkout} BINARY_DIR ${folder} DEPENDS ${earlier} BUILD_ALWAYS ON USES_TERMINAL_BUILD ON
    CMAKE_ARGS ${options} -DGRADUS_ARCH=${march} -DCMAKE_CXX_FLAGS=${flags}
    BUILD_COMMAND ${CMAKE_COMMAND} --build . -j ${JOBS} --target ${programs} INSTALL_COMMAND "")
  set(earlier ${name})
  list(TRANSFORM programs PREPEND ${folder}/apps/ OUTPUT_VARIABLE built)
  install(PROGRAMS ${built} DESTINATION libexec/gradus/${name})
endforeach()

add_executable(launcher launcher.cpp)
target_compile_features(launcher PRIVATE cxx_std_20)
target_compile_options(launcher PRIVATE -Os -ffunction-sections)
target_link_options(launcher PRIVATE -s -static-libstdc++ -static-libgcc -Wl,--gc-sections)
foreach(program IN LISTS programs)
  install(PROGRAMS $<TARGET_FILE:launcher> DESTINATION bin RENAME ${program})
endforeach()

install(DIRECTORY ${checkout}/include ${checkout}/docs DESTINATION .)
install(FILES ${checkout}/README.md ${checkout}/CHANGELOG.md ${checkout}/CONTRIBUTING.md ${checkout}/LICENSE DESTINATION .)
# The libraries inside the programs ask that their notices travel with them.
foreach(package libeigen3-dev libfmt-dev libcli11-dev libtomlplusplus-dev nlohmann-json3-dev libpcre2-dev
                libutf8proc-dev zlib1g-dev libzstd-dev libcsv-dev libminja-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION notices RENAME ${package}.txt OPTIONAL)
endforeach()

install(FILES ${PROJECT_BINARY_DIR}/baseline/_deps/minja/usr/share/doc/libminja-dev/copyright DESTINATION notices RENAME libminja-dev.txt OPTIONAL)

set(CPACK_GENERATOR TGZ)
set(CPACK_SYSTEM_NAME linux-x86_64)
include(CPack)
