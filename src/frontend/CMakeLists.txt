foreach(layer builder passes ops autodiff importers)
  add_subdirectory(${layer})
endforeach()
