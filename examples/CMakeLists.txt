# Running an artifact needs only the runtime.
add_executable(run_block run_block.c)
target_link_libraries(run_block PRIVATE braze_rt)

add_executable(train_classifier train_classifier.c)
target_link_libraries(train_classifier PRIVATE braze_rt)

add_executable(rms_norm rms_norm.cc)
target_link_libraries(rms_norm PRIVATE braze_driver)
