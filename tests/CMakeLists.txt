include(${PROJECT_SOURCE_DIR}/third_party/doctest.cmake)
