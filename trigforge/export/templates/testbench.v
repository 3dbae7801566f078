// Replays the vectors at the end of this file into trigforge_top. Every output beat must be the golden model's, and
// come on the cycle on which it came in trigforge's own simulation. It prints PASS or FAIL, and reads no file.
/* verilator lint_off UNUSEDSIGNAL */  // a table takes only the low bits of its index
module trigforge_tb;
    localparam RESET_CYCLES = 16, LAST_CYCLE = {{ end }};

    reg aclk, aresetn;
    reg [31:0] cycle;
    wire [{{ channels | length - 1 }}:0] done, failed;
{% for channel in channels %}
{% set width = channel.wires | sum(attribute="width") %}
{% set beats = vectors[channel.name] | length %}

{% for name, bits in channel.signals.items() %}
    wire {{ "[%d:0] " % (bits - 1) if bits > 1 }}{{ name }}{{ " = 1'b1" if name == channel.ready and channel.role == "sink" }};
{% endfor %}
    reg [{{ width + 31 }}:0] {{ channel.name }}_vectors[0:{{ beats }}];
    wire [31:0] {{ channel.name }}_index;
    trigforge_{{ channel.role }} #(.NAME("{{ channel.name }}"), .WIDTH({{ width }}), .BEATS({{ beats }})) {{ channel.name }}_{{ channel.role }} (
        .clk(aclk), .running(aresetn), .cycle(cycle),
        .index({{ channel.name }}_index), .vector({{ channel.name }}_vectors[{{ channel.name }}_index]),
        .valid({{ channel.valid }}),{{ " .ready(%s)," % (channel.ready or "1'b1") if channel.role == "source" }}
        .payload({{ "{" ~ channel.wires | join(", ", attribute="name") ~ "}" }}),
        .done(done[{{ loop.index0 }}]), .failed(failed[{{ loop.index0 }}])
    );
{% endfor %}

    trigforge_top kernel (
{% for channel in channels %}
{% for name in channel.signals %}
        .{{ name }}({{ name }}),
{% endfor %}
{% endfor %}
        .aclk(aclk),
        .aresetn(aresetn)
    );

    initial begin
        aclk = 0;
        forever #5 aclk = !aclk;
    end

    initial begin
        aresetn = 0;
        repeat (RESET_CYCLES) @(negedge aclk);
        aresetn = 1;
        while (failed === 0 && cycle < LAST_CYCLE) @(negedge aclk);
        if (failed === 0 && &done) begin
            $display("PASS");
            $finish;
        end else begin
            $display("FAIL");
`ifdef __ICARUS__
            // Verilog-2005 has no exit status, and Icarus takes this from SystemVerilog.
            $fatal(1);
`else
            $stop;
`endif
        end
    end

    always @(posedge aclk) cycle <= aresetn ? cycle + 1 : 0;
{% for channel in channels %}

    // {cycle, {{ channel.wires | join(", ", attribute="name") }}}
    initial begin
{% for vector in vectors[channel.name] %}
        {{ channel.name }}_vectors[{{ loop.index0 }}] = {{ vector }};
{% endfor %}
        {{ channel.name }}_vectors[{{ vectors[channel.name] | length }}] = 0;
    end
{% endfor %}
endmodule
