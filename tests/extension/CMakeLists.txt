# Builds apps as -DGRADUS_EXTENSIONS does, with a copy of mine.hpp that lies outside the checkout, and with the emulator
# as their GPU. apps/extension_test.cpp and the emulated tests run them.
if(NOT GRADUS_EXTENSION_COPY)
  set(folder "$ENV{TMPDIR}")
  if(NOT folder)
    set(folder /tmp)
  endif()
  string(RANDOM LENGTH 12 suffix)
  set(GRADUS_EXTENSION_COPY ${folder}/gradus-extension-${suffix}/mine.hpp CACHE INTERNAL "")
endif()
add_custom_command(
  OUTPUT ${GRADUS_EXTENSION_COPY}
  COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/mine.hpp ${GRADUS_EXTENSION_COPY}
  DEPENDS mine.hpp
  VERBATIM)
add_custom_target(extension_copy DEPENDS ${GRADUS_EXTENSION_COPY})

foreach(app gradcheck train_gpt generate evaluate compare_ffn)
  add_executable(extended_${app} EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/apps/${app}/main.cpp)
  target_compile_definitions(extended_${app} PRIVATE GRADUS_EXTENSIONS="${GRADUS_EXTENSION_COPY}")
  target_compile_options(extended_${app} PRIVATE -O0 -g0)
  # One program serves both devices.
  target_link_libraries(extended_${app} PRIVATE $<TARGET_NAME_IF_EXISTS:gradus_emulated_models> gradus_support)
  set_target_properties(extended_${app} PROPERTIES OUTPUT_NAME ${app} RUNTIME_OUTPUT_DIRECTORY apps)
  add_dependencies(extended_${app} extension_copy)
  add_dependencies(tests extended_${app})
endforeach()
target_link_libraries(extended_train_gpt PRIVATE gradus_launch $<TARGET_NAME_IF_EXISTS:gradus_emulated_nccl>)
target_sources(extended_train_gpt PRIVATE penalised.cpp)
target_link_libraries(extended_compare_ffn PRIVATE gradus_comparison)
gradus_link_gradcheck(extended_gradcheck)
target_sources(extended_gradcheck PRIVATE faulty_op.cpp)

set_property(
  TARGET gradus_tests APPEND
  PROPERTY COMPILE_DEFINITIONS GRADUS_EXTENDED_APPS="${CMAKE_CURRENT_BINARY_DIR}/apps"
           GRADUS_EXTENDED_APPS_HAVE_GPU=$<TARGET_EXISTS:gradus_emulated_models>
           GRADUS_CHECKOUT="${PROJECT_SOURCE_DIR}")
