# The library's folders, and the prefix under which they are included.

# A folder may use only folders before it; scripts/check_includes.py says which.
set(RINGLET_FOLDERS core cpu cuda comm io layers data launch train)

# Links make <ringlet/core/tensor.hpp> name core/tensor.hpp, as it does in an installation.
set(RINGLET_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${RINGLET_INCLUDE_DIR}/ringlet)
foreach(name ${RINGLET_FOLDERS} ringlet.hpp)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${name} ${RINGLET_INCLUDE_DIR}/ringlet/${name} SYMBOLIC)
endforeach()
