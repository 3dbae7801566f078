# Synthesises, places and routes {{ export.top }} out of context, and reports its resources and timing.
set work [file join [pwd] {{ export.name }}_ooc]
source [file join [file dirname [info script]] project.tcl]

{% for path in testbench %}
add_files -fileset sim_1 -norecurse [list [file join $root {{ path }}]]
{% endfor %}
set_property top {{ export.name }}_tb [get_filesets sim_1]

set_property -name {STEPS.SYNTH_DESIGN.ARGS.MORE OPTIONS} -value {-mode out_of_context} -objects [get_runs synth_1]
foreach run {synth_1 impl_1} {
    launch_runs $run
    wait_on_run $run
    if {[get_property PROGRESS [get_runs $run]] ne "100%"} {
        error "$run did not finish"
    }
}
open_run impl_1
report_utilization -file [file join $work utilization.rpt]
report_timing_summary -file [file join $work timing.rpt]
