find_package(SQLite3 REQUIRED)
braze_layer(records braze_ir braze_nvidia SQLite::SQLite3)
