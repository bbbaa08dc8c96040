# Tokenizers, corpus readers and downloads. Each optional library adds a feature, and none is needed for bytes.
foreach(library pcre2 compression downloads arrow)
  include(${PROJECT_SOURCE_DIR}/third_party/${library}.cmake)
endforeach()
target_link_libraries(gradus_files INTERFACE gradus_pcre2 gradus_compression)

add_library(gradus_inputs OBJECT common/sources/inputs.cpp common/sources/stored_model.cpp)
add_library(gradus_remote STATIC common/sources/download.cpp common/sources/file_hash.cpp common/sources/http.cpp common/sources/hub.cpp
                                 common/sources/hub_cache.cpp common/sources/hub_settings.cpp common/sources/parquet.cpp)
target_link_libraries(gradus_inputs PRIVATE gradus_flags)
target_link_libraries(gradus_remote PRIVATE gradus_flags gradus_downloads)
target_compile_options(gradus_remote PRIVATE -O0)
set_target_properties(gradus_inputs gradus_remote PROPERTIES UNITY_BUILD ON)

# The linker keeps the first copy of inline code that it sees. As an object, the optimised copy precedes the libraries'.
target_sources(gradus_support INTERFACE $<TARGET_OBJECTS:gradus_inputs>)
target_link_libraries(gradus_support PUBLIC gradus_remote)

if(TARGET gradus_arrow)
  add_executable(parquet_rows common/sources/parquet_rows.cpp)
  target_link_libraries(parquet_rows PRIVATE gradus_arrow)
  target_compile_options(parquet_rows PRIVATE -O0)
  target_compile_definitions(gradus_remote PRIVATE GRADUS_PARQUET_ROWS="$<TARGET_FILE:parquet_rows>")
  add_dependencies(gradus_remote parquet_rows)
endif()

# These run no model, so they need neither CUDA nor a user's variants.
foreach(app prepare fetch_fineweb)
  add_executable(${app} ${app}/main.cpp)
  add_dependencies(gradus_apps ${app})
  target_link_libraries(${app} PRIVATE gradus_support)
endforeach()
