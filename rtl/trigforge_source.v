// Replays one input stream. `vector` is entry `index` of a table: the cycle from which to offer a beat, and the beat.
module trigforge_source #(
    parameter NAME  = "",
    parameter WIDTH = 1,
    parameter BEATS = 0
) (
    input  wire              clk,
    input  wire              running,
    input  wire [      31:0] cycle,
    output reg  [      31:0] index,
    input  wire [WIDTH+31:0] vector,
    output wire              valid,
    input  wire              ready,
    output wire [ WIDTH-1:0] payload,
    output wire              done,
    output reg               failed
);
    assign done = index == BEATS;
    assign valid = running && !done && cycle >= vector[WIDTH+:32];
    assign payload = valid ? vector[WIDTH-1:0] : {WIDTH{1'b0}};

    always @(posedge clk) begin
        if (!running) begin
            index  <= 0;
            failed <= 0;
        end else if (ready !== 1'b0 && ready !== 1'b1) begin
            $display("%0s, cycle %0d: ready is %b", NAME, cycle, ready);
            failed <= 1;
        end else if (valid && ready) begin
            index <= index + 1;
        end
    end
endmodule
