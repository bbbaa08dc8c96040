# Built only when it is asked for: cmake --build build --target roofline
add_executable(roofline EXCLUDE_FROM_ALL roofline.cpp)
target_compile_options(roofline PRIVATE -O1)
target_link_libraries(roofline PRIVATE gradus_emulator)
