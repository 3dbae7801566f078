# Packages {{ kernel }} as an IP, and that as {{ kernel }}.xo in the working folder.
set root [file dirname [file dirname [file normalize [info script]]]]
set ip [file join [pwd] {{ kernel }}_ip]

create_project {{ kernel }}_project [file join [pwd] {{ kernel }}_packaging] -part {{ export.device.part }}
{% for path in sources %}
add_files -norecurse [list [file join $root {{ path }}]]
{% endfor %}
set_property top {{ kernel }} [current_fileset]
update_compile_order -fileset sources_1

# Vivado infers the clock, the reset and the AXI interfaces from the ports' names.
ipx::package_project -root_dir $ip -vendor trigforge -library kernels -taxonomy /KernelIP -import_files
set core [ipx::current_core]
ipx::associate_bus_interfaces -clock {{ shell.SHELL_CLOCK }} -reset {{ shell.SHELL_RESET }} $core
ipx::associate_bus_interfaces -busif {{ shell.CONTROL_PORT }} -clock {{ shell.SHELL_CLOCK }} $core

foreach {port bits} {
{% for port, stride in plan.masters.items() %}
    {{ port }} {{ 8 * stride }}
{% endfor %}
} {
    ipx::associate_bus_interfaces -busif $port -clock {{ shell.SHELL_CLOCK }} $core
    set bus [ipx::get_bus_interfaces $port -of_objects $core]
    foreach {name value} [list DATA_WIDTH $bits HAS_BURST 0 SUPPORTS_NARROW_BURST 0 MAX_BURST_LENGTH {{ shell.BURST_WORDS }} \
            NUM_READ_OUTSTANDING {{ shell.OUTSTANDING }} NUM_WRITE_OUTSTANDING {{ shell.OUTSTANDING }}] {
        ipx::add_bus_parameter $name $bus
        set_property value $value [ipx::get_bus_parameters $name -of_objects $bus]
    }
}

set block [ipx::get_address_blocks reg0 -of_objects [ipx::get_memory_maps {{ shell.CONTROL_PORT }} -of_objects $core]]
foreach {name offset bits port} {
    CTRL 0x000 32 {}
{% for argument in plan.arguments.values() %}
    {{ argument.name }} {{ "0x%03X" % argument.offset }} {{ 8 * argument.size }} {{ argument.buffer.port if argument.buffer else "{}" }}
{% endfor %}
} {
    ipx::add_register $name $block
    set register [ipx::get_registers $name -of_objects $block]
    set_property address_offset $offset $register
    set_property size $bits $register
    if {$port ne ""} {
        ipx::add_register_parameter ASSOCIATED_BUSIF $register
        set_property value $port [ipx::get_register_parameters ASSOCIATED_BUSIF -of_objects $register]
    }
}

set_property sdx_kernel true $core
set_property sdx_kernel_type rtl $core
ipx::update_source_project_archive -component $core
ipx::save_core $core
package_xo -xo_path [file join [pwd] {{ kernel }}.xo] -kernel_name {{ kernel }} -ip_directory $ip \
    -kernel_xml [file join $root vitis kernel.xml]
