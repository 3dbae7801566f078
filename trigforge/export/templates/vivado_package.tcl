# Packages {{ export.top }} for the IP catalogue. Vivado infers the AXI interfaces from the ports' names.
set work [file join [pwd] {{ export.name }}_packaging]
source [file join [file dirname [info script]] project.tcl]

ipx::package_project -root_dir [file join [pwd] {{ export.name }}_ip] -vendor trigforge -library kernels -taxonomy /UserIP -import_files
set core [ipx::current_core]
{% for interface in interfaces %}
ipx::associate_bus_interfaces -busif {{ interface }} -clock aclk $core
{% endfor %}
ipx::create_xgui_files $core
ipx::update_checksums $core
ipx::check_integrity $core
ipx::save_core $core
