find_package(SQLite3 REQUIRED)
braze_layer(records USES target tunables nvidia LINKS SQLite::SQLite3)
