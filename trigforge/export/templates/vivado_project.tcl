# Sourced by the other two scripts. It makes a project in the folder $work, for the part given after -tclargs.
set root [file dirname [file dirname [file normalize [info script]]]]
set part [expr {$argc > 0 ? [lindex $argv 0] : "{{ part }}"}]
set clock [file join $root vivado {{ export.name }}_ooc.xdc]

create_project {{ export.name }}_project $work -part $part
{% for path in export.sources %}
add_files -norecurse [list [file join $root {{ path }}]]
{% endfor %}
set_property top {{ export.top }} [current_fileset]
add_files -fileset constrs_1 -norecurse [list $clock]
# Inside a larger design the clock is that design's, so ours counts only out of context.
set_property USED_IN {synthesis implementation out_of_context} [get_files {{ export.name }}_ooc.xdc]
update_compile_order -fileset sources_1
