add_library(hcd_fleet STATIC fleet.c child.c discover.c sanitize.c)
target_link_libraries(hcd_fleet PUBLIC hcd_link PkgConfig::uv)
