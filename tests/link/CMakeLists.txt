# A definition that lacks `inline` shows only when two files of one program include it.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include
     ${PROJECT_SOURCE_DIR}/include/gradus/*.hpp)
list(FILTER headers EXCLUDE REGEX compiled/compiled)  # It needs its library.
list(FILTER headers EXCLUDE REGEX backend/cuda/)  # The emulated tests link these from several files.
if(NOT DLPACK_INCLUDE_DIR)
  list(REMOVE_ITEM headers gradus/io/dlpack.hpp)
endif()
list(TRANSFORM headers REPLACE ".+" "#include \"\\0\"\n")
string(JOIN "" includes ${headers})
file(CONFIGURE OUTPUT every_header.hpp CONTENT "${includes}")

add_library(every_header OBJECT EXCLUDE_FROM_ALL every_header.cpp)
target_include_directories(every_header PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(every_header PRIVATE ${quick_to_compile})
target_link_libraries(every_header PUBLIC gradus gradus_dlpack $<TARGET_NAME_IF_EXISTS:gradus_files>)

add_executable(two_files EXCLUDE_FROM_ALL two_files.cpp)
target_link_libraries(two_files PRIVATE every_header)
target_link_options(two_files PRIVATE $<TARGET_OBJECTS:every_header>)  # The second copy
add_dependencies(tests two_files)
add_test(NAME link/two_files COMMAND two_files)

# The headers link with nothing, even after fmt has been included as if it were a library.
add_executable(fmt_first EXCLUDE_FROM_ALL fmt_first.cpp)
target_compile_options(fmt_first PRIVATE ${quick_to_compile})
get_target_property(fmt_headers fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(fmt_first SYSTEM PRIVATE ${fmt_headers})
target_include_directories(fmt_first PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(fmt_first PRIVATE Eigen3::Eigen Threads::Threads)
add_dependencies(tests fmt_first)
add_test(NAME link/fmt_first COMMAND fmt_first)

if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF" AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|amd64")
  foreach(arch x86-64 haswell)
    add_library(built_for_${arch} OBJECT EXCLUDE_FROM_ALL one_march.cpp)
    target_compile_options(built_for_${arch} PRIVATE ${quick_to_compile} -march=${arch})
    target_link_libraries(built_for_${arch} PRIVATE gradus)
    add_dependencies(tests built_for_${arch})
  endforeach()
  add_test(NAME link/mixed_march COMMAND ${CMAKE_CXX_COMPILER} -r -nostdlib -o mixed_march.o
                                         $<TARGET_OBJECTS:built_for_x86-64> $<TARGET_OBJECTS:built_for_haswell>)
  set_tests_properties(link/mixed_march PROPERTIES PASS_REGULAR_EXPRESSION
                                                   "gradus_needs_the_same_march_flag_in_every_file")
endif()
