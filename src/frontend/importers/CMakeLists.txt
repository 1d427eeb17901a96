find_package(nlohmann_json REQUIRED)
braze_layer(importers USES autodiff LINKS nlohmann_json::nlohmann_json)
