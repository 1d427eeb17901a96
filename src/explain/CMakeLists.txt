find_package(nlohmann_json REQUIRED)
braze_layer(explain USES tuning LINKS nlohmann_json::nlohmann_json)

include(page/embed.cmake)
target_include_directories(braze_explain PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
